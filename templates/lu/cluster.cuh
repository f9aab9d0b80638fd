// Right-looking LU on panels of columns in the distributed shared memory of a cluster.
#pragma once
#include "core/cluster.cuh"
#include "lu/blocked.cuh"

// An M x N matrix, cut into panels of Edge columns that are dealt to the blocks in turn. A block
// holds its panels side by side from `data`, so that it updates them all with one product.
template <class T, class Stored, int M, int N, int Edge, int Ld, int Blocks>
struct DealtPanels {
  static constexpr int count = ceil_div(N, Edge);

  Stored* data;

  static __device__ __forceinline__ int owner(int j) { return j % Blocks; }
  static __device__ __forceinline__ int extent(int j) {
    return N % Edge == 0 ? Edge : lesser(Edge, N - j * Edge);
  }

  // The columns that a block holds of the panels before panel j.
  static __device__ __forceinline__ int held_before(int block, int j) {
    const bool has_last = j == count && block == owner(count - 1);
    return (j + Blocks - 1 - block) / Blocks * Edge - (has_last ? count * Edge - N : 0);
  }

  // This block's share of the panels `first` to `end` - 1.
  __device__ __forceinline__ auto own(int block, int first, int end) const {
    const int left = held_before(block, first);
    return matrix_at<T, false>(data + left * Ld, M, held_before(block, end) - left, Ld);
  }

  __device__ __forceinline__ auto remote(int j) const {
    return matrix_at<T, false>(in_block(data + j / Blocks * (Edge * Ld), owner(j)), M, extent(j),
                               Ld);
  }

  // Copies this block's panels from or to `a`, and waits for the other blocks.
  template <bool Loading, class Cluster, class Matrix>
  __device__ __forceinline__ void exchange(Cluster cluster, Matrix a) const {
#pragma unroll 1
    for (int j = cluster.block; j < count && cluster.is_in_local_team(); j += Blocks) {
      const auto panel = own(cluster.block, j, j + 1);
      const auto global = a.col_range(j * Edge, panel.cols);
      for_each_element(cluster.local, global, [&](int r, int c) {
        if constexpr (Loading)
          panel.set(r, c, global(r, c));
        else
          global.set(r, c, panel(r, c));
      });
    }
    cluster.sync();
  }
};

// Within is the blocked schedule that each block uses on its own panels.
template <int Edge, int Ld, int Blocks, class Within>
struct LuCluster {
  template <class Problem, class T, class Stored>
  static __device__ __forceinline__ auto distributed(Stored* data) {
    return DealtPanels<T, Stored, Problem::m_size, Problem::n_size, Edge, Ld, Blocks>{data};
  }

  template <class Problem, class Cluster, class Matrix, class Panels>
  static __device__ __forceinline__ void load(Cluster cluster, Matrix a, Panels panels) {
    panels.template exchange<true>(cluster, a);
  }

  template <class Problem, class Cluster, class Matrix, class Panels>
  static __device__ __forceinline__ void store(Cluster cluster, Panels panels, Matrix a) {
    panels.template exchange<false>(cluster, a);
  }

  // c -= a * b, visible to the team.
  template <class Team, class C, class A, class B>
  static __device__ __forceinline__ void subtract(Team team, C c, A a, B b) {
    subtract_product<Within::height, Within::width, Within::tensor>(team, c, a, b);
    team.sync();
  }
};

// The interchanges pass from block to block through `ipiv`, which must lie in global memory.
template <int M, int N, int Edge, int Ld, int Blocks, class Within, class Cluster, class Panels,
          class Rule>
__device__ __forceinline__ int lu(LuCluster<Edge, Ld, Blocks, Within> schedule, Cluster cluster,
                                  Panels a, Rule rule) {
  constexpr int steps = lesser(M, N);
  const auto team = cluster.local;
  const int block = cluster.block;
  int first_zero = steps;
#pragma unroll 1
  for (int j = 0; j * Edge < steps; ++j) {
    const int k = j * Edge, width = lesser(Edge, steps - k);
    if (cluster.is_in_local_team() && a.owner(j) == block) {
      const int failure =
          lu<M, Edge>(Within{}, team, a.own(block, j, j + 1).from(k, 0), rule.from(k));
      if (failure != 0) first_zero = lesser(first_zero, k + failure - 1);
    }
    cluster.sync();
    if (!cluster.is_in_local_team()) continue;
    const auto l = a.remote(j).block(k, 0, M - k, width);
    const auto right = a.own(block, j + 1, a.count).from(k, 0), u = right.row_range(0, width);
    rule.from(k).repeat(team, a.own(block, 0, j).from(k, 0), width);
    rule.from(k).repeat(team, right, width);
    substitute<Edge, Diagonal::unit>(Within{}, team, l.row_range(0, width), u);
    schedule.subtract(team, right.from(width, 0), l.from(width, 0), u);
  }

  __shared__ int block_zero;
  if (team.rank == 0) block_zero = first_zero;
  cluster.sync();
  for (int other = 0; other < Blocks; ++other)
    first_zero = lesser(first_zero, *in_block(&block_zero, other));
  cluster.sync();  // no block may leave while another still reads its memory
  return first_zero < steps ? first_zero + 1 : 0;
}

// b <- inverse(op(F)) * b, where F is the factor L or U. Panels hold whole columns of F, so without
// a transpose each updates the rows that are still to come, and with one it gathers those before.
template <bool Upper, transpose op, int Edge, int Ld, int Blocks, class Within, class Team,
          class Panels, class B>
__device__ __forceinline__ void solve_by_panels(LuCluster<Edge, Ld, Blocks, Within> schedule,
                                                Team team, Panels a, B b) {
  constexpr bool flip = op != transpose::non_transposed, backwards = Upper != flip;
  constexpr Diagonal diagonal = Upper ? Diagonal::general : Diagonal::unit;
#pragma unroll 1
  for (int step = 0; step < a.count; ++step) {
    const int j = backwards ? a.count - 1 - step : step, k = j * Edge, width = a.extent(j);
    const int top = Upper ? 0 : k + width, height = Upper ? k : b.rows - top;
    const auto corner = as_operator<op>(a.remote(j).row_range(k, width));
    const auto rest = as_operator<op>(a.remote(j).row_range(top, height));
    const auto own = b.row_range(k, width), others = b.row_range(top, height);
    if constexpr (flip) schedule.subtract(team, own, rest, others);
    solve_triangular<Edge, backwards, diagonal>(Within{}, team, corner, own);
    if constexpr (!flip) schedule.subtract(team, others, rest, own);
  }
}

// Each block solves for its share of the columns of b.
template <int N, transpose op, int Edge, int Ld, int Blocks, class Within, class Cluster,
          class Panels, class Rule, class B>
__device__ __forceinline__ void lu_solve(LuCluster<Edge, Ld, Blocks, Within> schedule,
                                         Cluster cluster, Panels a, Rule rule, B b) {
  constexpr bool flip = op != transpose::non_transposed;
  const int share = ceil_div(b.cols, Blocks), left = cluster.block * share;
  if (cluster.is_in_local_team() && left < b.cols) {
    const auto own = b.col_range(left, lesser(share, b.cols - left));
    if constexpr (!flip) permute_sides<N, false>(cluster.local, rule, own);
    solve_by_panels<flip, op>(schedule, cluster.local, a, own);
    solve_by_panels<!flip, op>(schedule, cluster.local, a, own);
    if constexpr (flip) permute_sides<N, true>(cluster.local, rule, own);
  }
  cluster.sync();
}

// The first thread of every block writes `info`, so it may lie in shared or in global memory.
template <int Blocks, int Threads, class Info>
__device__ __forceinline__ void report_info(ClusterTeam<Blocks, Threads> cluster, Info info,
                                            int value) {
  report(cluster.local, info, value);
  cluster.sync();
}
