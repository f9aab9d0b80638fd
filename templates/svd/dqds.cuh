// Singular values alone, by Fernando and Parlett's differential qd algorithm in the registers of
// one thread. It keeps relative accuracy at a third of the QR iteration's cost for a step, and may
// always shift. It works on squares and has one block, so it declines a matrix that splits or whose
// values are too far apart, and leaves that to the QR iteration.
#pragma once
#include "core/moderate.cuh"
#include "core/tile.cuh"
#include "eigen/network.cuh"
#include "svd/scaling.cuh"

// The sums of 1 / x and 1 / x^2 over the eigenvalues x of B^T * B, taken a row of B at a time.
template <class R>
struct InverseTraces {
  R first = 0, second = 0;
  R column = 0, carried = 0;

  // `above` is the squared entry over this row's diagonal, and `inverse` is 1 / the squared
  // diagonal.
  __device__ __forceinline__ void include(R above, R inverse) {
    const R coupling = above * inverse;
    column = fma(coupling, column, inverse);
    const R share = fma(coupling, carried, column * column);
    carried = fma(column, column, share);
    first += column;
    second += share;
  }

  // Laguerre's step from 0, which stays below the least of `count` eigenvalues. `margin` keeps it
  // there in spite of rounding. It is 0 if a sum has overflowed.
  __device__ __forceinline__ R lower_bound(R count, R margin) const {
    const R spread = (count - 1) * fma(count * (1 + margin), second, -first * first);
    return fmax(count * (1 - margin) * quick_reciprocal(first + quick_root(spread)), R(0));
  }
};

// q and e are the squares of a bidiagonal matrix whose eigenvalues have been lowered by `shifted`.
// Past row `last`, q holds finished eigenvalues.
template <class R, int N>
struct Dqds {
  static constexpr bool is_single = same_type<R, float>;
  static constexpr R eps = is_single ? 0x1p-23 : 0x1p-52, tolerance = 2 * eps;
  // The matrix is given this size, so that the traces are in range from the largest eigenvalue down
  // to 1 / max_trace, and far below that as the shifts close in on it.
  static constexpr R size = is_single ? 0x1p26 : 0x1p240, max_trace = is_single ? 0x1p40 : 0x1p400;
  static constexpr int sweeps_for_each_value = 8;

  R q[N], e[N - 1];
  int last = N - 1;
  R shifted = 0;
  // What q[last + 1] still lacks. Adding it as the next sweep ends keeps every index a constant.
  R owed = 0;

  // Returns whether q then holds every eigenvalue.
  __device__ __forceinline__ bool solve() {
    R shift = 0;
#pragma unroll 1
    for (int sweeps = 0; last > 1; ++sweeps) {
      Sweep sweep{shift, q[0] - shift, q[0] - shift};
      run(sweep, StepsTo<N - 1>{});
      shifted += shift;
      const bool has_converged = is_negligible(sweep.above, sweep.pivot);
      InverseTraces<R> whole = sweep.traces;
      whole.include(sweep.above, quick_reciprocal(sweep.pivot));
      const bool is_in_range = sweeps > 0 || whole.first < max_trace;
      if (!(sweep.least_pivot >= 0 && sweep.pivot >= 0 && is_in_range) ||
          sweeps == sweeps_for_each_value * N)
        return false;
      owed = has_converged ? shifted : R(0);
      last -= has_converged;
      shift = (has_converged ? sweep.traces : whole).lower_bound(R(last + 1), 2 * N * eps);
    }
    q[2] += owed;
    solve_leading_pair();
    return true;
  }

 private:
  struct Sweep {
    R shift, pivot, least_pivot, above = 0;
    InverseTraces<R> traces = {};
  };

  template <int... i>
  __device__ __forceinline__ void run(Sweep& sweep, Steps<i...>) {
    static_cast<void>((step<i>(sweep) && ...));
  }

  // Returns whether the sweep goes on.
  template <int i>
  __device__ __forceinline__ bool step(Sweep& sweep) {
    q[i] = sweep.pivot + e[i];
    const R inverse = quick_reciprocal(q[i]), ratio = q[i + 1] * inverse;
    sweep.traces.include(sweep.above, inverse);
    sweep.above = e[i] *= ratio;
    q[i + 1] = sweep.pivot = fma(sweep.pivot, ratio, -sweep.shift);
    sweep.least_pivot = fmin(sweep.least_pivot, sweep.pivot);
    if (i == 0 || i + 1 < last) return true;
    if constexpr (i + 2 < N) q[i + 2] += owed;
    return false;
  }

  // Either it moves each eigenvalue by little beside the shifts, or by little beside itself.
  __device__ __forceinline__ bool is_negligible(R above, R diagonal) const {
    const R slack = tolerance * shifted;
    return (above <= slack && above * diagonal <= slack * slack) ||
           above <= tolerance * tolerance * diagonal;
  }

  __device__ __forceinline__ void solve_leading_pair() {
    const R gap = q[0] - q[1] + e[0], squares = fma(gap, gap, 4 * q[1] * e[0]);
    const R large = R(0.5) * (q[0] + q[1] + e[0] + quick_root(squares + SafeRange<R>::tiny));
    q[1] = fma(q[0] * quick_reciprocal(large), q[1], shifted);
    q[0] = large + shifted;
  }
};

// Replaces d by the singular values, descending, and clears e. Or returns false and writes nothing.
template <int N, class D, class E>
__device__ __forceinline__ bool values_by_dqds(D d, E e) {
  using R = typename D::Value;
  using Iteration = Dqds<R, N>;
  static_assert(N > 2, "the iteration ends at a block of two");
  Iteration iteration;
  const auto values = matrix_at<R, false>(iteration.q, N, 1, N);
  const auto beside = matrix_at<R, false>(iteration.e, N - 1, 1, N);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    values.set(i, d(i));
    if (i + 1 < N) beside.set(i, e(i));
  }
  const auto size = bidiagonal_size<N>(Team<1, 0>{}, values, beside);
  const auto squared = [&](R x) {
    x = x * size.to_unit() * Iteration::size;
    return x * x;
  };
  bool is_whole = size.is_finite();
#pragma unroll
  for (int i = 0; i < N; ++i) values.set(i, squared(values(i)));
#pragma unroll
  for (int i = 0; i < N - 1; ++i) {
    beside.set(i, squared(beside(i)));
    is_whole &= beside(i) > 0;
  }
  if (!is_whole || !iteration.solve()) return false;

  sort_by_network<N, N>(values);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    d.set(i, quick_root(values(N - 1 - i)) * (1 / Iteration::size) * size.from_unit());
    if (i + 1 < N) e.set(i, 0);
  }
  return true;
}
