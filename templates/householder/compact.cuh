// Block reflectors in compact form: H(0) ... H(k - 1) = I - V * T * V^H, with T upper triangular.
// All but the triangular recurrence is matrix products, which a schedule supplies.
#pragma once
#include "core/workspace.cuh"
#include "core/loops.cuh"
#include "core/norm.cuh"
#include "householder/storage.cuh"

// A factor of a product that is zero outside a triangle, and is not read there. With Unit, its
// diagonal is 1 and is not read either.
template <Part part, bool Unit, class Matrix>
struct Trapezoid {
  using T = typename Matrix::Value;
  Matrix a;
  int rows, cols;
  int shift;  // entry (i, j) is on the diagonal if i + shift == j

  __device__ __forceinline__ T operator()(int i, int j) const {
    if (Unit && i + shift == j) return T(1);
    return is_in<part>(i + shift, j) ? a(i, j) : T(0);
  }
  __device__ __forceinline__ Trapezoid from(int i, int j) const {
    return {a.from(i, j), rows - i, cols - j, shift + i - j};
  }
};

template <Part part, bool Unit, class Matrix>
__device__ __forceinline__ Trapezoid<part, Unit, Matrix> trapezoid(Matrix a) {
  return {a, a.rows, a.cols, 0};
}

// c -= a * b in the given part of c. Each schedule has an overload, which ends with a barrier.
template <Part part, class Team, class C, class A, class B>
__device__ __forceinline__ void multiply_out(General, Team team, C c, A a, B b) {
  using T = typename C::Value;
  const int elements = c.rows * c.cols;
  int shift = 0;  // 2^shift lanes share an element, if there are too few for the team
  while ((2 << shift) <= Team::lanes && (elements << shift) < Team::size) ++shift;
  const int width = 1 << shift, member = team.rank & (width - 1);
#pragma unroll 1
  for (int first = 0; first < elements; first += Team::size >> shift) {
    const int index = first + (team.rank >> shift);
    const int i = C::by_rows ? index / c.cols : index % c.rows;
    const int j = C::by_rows ? index % c.cols : index / c.rows;
    const bool works = index < elements && is_in<part>(i, j);
    T sum = works && member == 0 ? c(i, j) : T(0);
#pragma unroll 4
    for (int k = member; k < (works ? a.cols : 0); k += width)
      sum = minus_product(sum, a(i, k), b(k, j));
    if constexpr (Team::size > 1) {
      for (int distance = 1; distance < width; distance *= 2)
        sum = sum + shuffle_xor(sum, distance);
    }
    if (works && member == 0) c.set(i, j, sum);
  }
  team.sync();
}

// c <- -a * b in the given part of c.
template <Part part, class Schedule, class Team, class C, class A, class B>
__device__ __forceinline__ void set_to_minus_product(Schedule schedule, Team team, C c, A a, B b) {
  for_each_element<part>(team, c, [&](int i, int j) { c.set(i, j, typename C::Value(0)); });
  multiply_out<part>(schedule, team, c, a, b);
}

// Fills the upper triangle of t, for reflectors that are stored forward and in columns.
template <class Schedule, class Team, class V, class Tau, class Triangle>
__device__ __forceinline__ void form_triangle(Schedule schedule, Team team, V v, Tau tau,
                                              Triangle t) {
  using T = typename V::Value;
  set_to_minus_product<Part::upper>(schedule, team, t, trapezoid<Part::upper, true>(v.adjoint()),
                                    trapezoid<Part::lower, true>(v));
  // Column j becomes tau(j) times the finished columns times itself. A row is always one thread's,
  // and needs the old column only from that row down.
#pragma unroll 1
  for (int j = 0; j < t.cols; ++j) {
#pragma unroll 1
    for (int first = 0; first <= j; first += Team::size) {
      const int i = first + team.rank;
      T sum = T(i == j);
#pragma unroll 2
      for (int k = i; k < j; ++k) sum = minus_product(sum, -t(i, k), t(k, j));
      team.sync();
      if (i <= j) t.set(i, j, is_zero(tau(j)) ? T(0) : tau(j) * sum);
    }
  }
  team.sync();
}

// c <- (I - V * T * V^H) * c, or the adjoint of that times c. It takes as many columns at a time
// as `work.products` has, of 2k elements each.
template <bool Adjoint, class Schedule, class Team, class V, class Triangle, class C, class Work>
__device__ __forceinline__ void apply_block_reflector(Schedule schedule, Team team, V v, Triangle t,
                                                      C c, Work work) {
  using T = typename C::Value;
  const int count = v.cols, room = work.products.cols;
  const auto middle = trapezoid<Adjoint ? Part::lower : Part::upper, false>(
      t.template transposed<Adjoint>().template conjugated<Adjoint>());
#pragma unroll 1
  for (int left = 0; left < c.cols; left += room) {
    const auto panel = c.col_range(left, c.cols % room == 0 ? room : lesser(room, c.cols - left));
    const auto projected = matrix_at<T, false>(work.products.data, count, panel.cols, count, 0);
    const auto weights = matrix_at<T, false>(work.products.data, count, panel.cols, count, 1);
    set_to_minus_product<Part::whole>(schedule, team, projected,
                                      trapezoid<Part::upper, true>(v.adjoint()), panel);
    set_to_minus_product<Part::whole>(schedule, team, weights, middle, projected);
    multiply_out<Part::whole>(schedule, team, panel, trapezoid<Part::lower, true>(v), weights);
  }
}

template <class Problem>
using StatedStorage =
    Storage<Problem::storev == storev::row_wise, Problem::direct == direct::backward>;

template <class Problem, class Schedule, class Team, class V, class Tau, class Triangle>
__device__ __forceinline__ void larft(Schedule schedule, Team team, V v, Tau tau, Triangle t) {
  using Stored = StatedStorage<Problem>;
  form_triangle(schedule, team, Stored::reflectors(v), Stored::factors(tau),
                t.template reversed<Stored::backward>());
}

template <class Problem, class Schedule, class Team, class V, class Triangle, class A, class Work>
__device__ __forceinline__ void larfb(Schedule schedule, Team team, V v, Triangle t, A a,
                                      Work work) {
  using Stored = StatedStorage<Problem>;
  using Left = FromTheLeft<Problem, Stored>;
  apply_block_reflector<Left::adjoint>(schedule, team, Stored::reflectors(v),
                                       t.template reversed<Stored::backward>(), Left::target(a),
                                       work);
}
