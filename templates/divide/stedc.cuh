// The symmetric tridiagonal eigenproblem by divide and conquer, from parts of one row upwards.
#pragma once
#include "core/workspace.cuh"
#include "bisection/blocks.cuh"
#include "core/reals.cuh"
#include "divide/merge.cuh"
#include "eigen/tridiagonal.cuh"

inline constexpr int merge_panel_height = 8;

// LAPACK's code for a failure in rows 1 to n.
__device__ __forceinline__ int info_for_all_rows(int n) { return (n + 1) + n; }

// Diagonalises an unreduced block, and calls update(merge, level) after each level. `work.panel`
// has room for two rows of reals, or more.
template <class Team, class D, class E, class Work, class Update>
__device__ __forceinline__ void divide_and_conquer(Team team, D d, E e, Work work, Update update) {
  using R = typename D::Value;
  const int n = d.rows;
  const Merge<R> merge(work.merge.data, n);
  const auto panel = matrix_at<R, false>(real_parts(work.panel).data, 2, n, 2);
  const auto size = magnitude_of(team, d, e);
  const R to_unit = size.to_unit(), from_unit = size.from_unit();
  team.sync();
  transform(team, e, [&](R x) { return x * to_unit; });
  // Each entry of e becomes a term of rank one, which also adds its size to the diagonal.
  for_each_element(team, d, [&](int i, int) {
    d.set(i, d(i) * to_unit - (i > 0 ? fabs(e(i - 1)) : 0) - (i < n - 1 ? fabs(e(i)) : 0));
    merge.edges.set(0, i, 1), merge.edges.set(1, i, 1);
  });
#pragma unroll 1
  for (MergeLevel level{n, 1 << (31 - __clz(n - 1))}; level.pairs > 0; level.pairs /= 2) {
    merge.solve(team, level, d, e);
    if (level.pairs > 1) merge.template update<2, false>(team, level, merge.edges, panel);
    update(merge, level);
  }
  transform(team, d, [&](R x) { return x * from_unit; });
}

template <class Problem, class Team, class D, class E, class C, class Work, class Info>
__device__ __forceinline__ void stedc(General, Team team, D d, E e, C c, Work work, Info info) {
  using R = typename D::Value;
  constexpr int n = Problem::m_size, height = n < merge_panel_height ? 2 : merge_panel_height;
  constexpr auto job = Problem::job;
  if constexpr (job == soldx::job::all_vectors) set_identity(team, c);
  const bool is_finite = magnitude_of(team, d, e).is_finite();
  report(team, info, is_finite ? 0 : info_for_all_rows(n));
  if (!is_finite) return;

  int blocks = 0;
#pragma unroll 1
  for (int first = 0, end; first < n; first = end, ++blocks) {
    end = end_of_block(SymmetricTridiagonal<D, E>{d, e}, first);
    const int order = end - first;
    if (order == 1) continue;
    const auto update = [&]([[maybe_unused]] const Merge<R>& merge,
                            [[maybe_unused]] MergeLevel level) {
      if constexpr (job == soldx::job::all_vectors) {
        merge.template update<height, true>(team, level,
                                            real_parts(c).block(first, first, order, order),
                                            work.panel.col_range(0, order));
      } else if constexpr (job == soldx::job::multiply_vectors) {
        merge.template update<height, false>(team, level, c.col_range(first, order),
                                             work.panel.col_range(0, order));
      }
    };
    divide_and_conquer(team, d.row_range(first, order), e.row_range(first, order - 1), work,
                       update);
  }
  if (blocks == 1) return;
  if constexpr (job == soldx::job::no_vectors)
    sort_ascending(team, d, NoVectors{});
  else
    sort_ascending(team, d, c);
}

// A matrix that is too small to divide, by a schedule of steqr.
template <class Schedule>
struct Undivided {};

template <class Problem, class Schedule, class Team, class D, class E, class C, class Work,
          class Info>
__device__ __forceinline__ void stedc(Undivided<Schedule>, Team team, D d, E e, C c, Work,
                                      Info info) {
  const int failed = eigen_tridiagonal<Problem>(Schedule{}, team, d, e, vectors_in<Problem>(c));
  report(team, info, failed ? info_for_all_rows(Problem::m_size) : 0);
}
