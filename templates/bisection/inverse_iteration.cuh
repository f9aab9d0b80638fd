// Eigenvectors of a symmetric tridiagonal matrix T, by inverse iteration with a complex shift.
//
// A step takes x to the imaginary part of (T - w - i delta)^-1 x, with delta at the level of
// rounding. That multiplies the component of eigenvalue v by delta / ((v - w)^2 + delta^2), which
// is about the same for all v that rounding cannot tell from w. A real shift may favour a vector
// that was already found by any factor, and then orthogonalising leaves only noise.
//
// The shift also lags a little behind w. In a run of values about delta apart, each vector then
// takes the nearest end of what remains, and leaves nothing behind for the last to pick up.
#pragma once
#include "bisection/blocks.cuh"
#include "core/loops.cuh"
#include "core/norm.cuh"

// Makes column j of z a unit vector, orthogonal to the orthonormal columns before it. That is all
// of them, and not only those of near eigenvalues: a gap g costs eps / g of orthogonality.
template <class Team, class Z, class Scratch>
__device__ __forceinline__ void orthonormalise_column(Team team, Z z, int j, Scratch overlaps) {
  using R = typename Z::Value;
  constexpr int most_passes = 3;
  const auto x = z.col_range(j, 1);
  R squares = sum_of_squares(team, x);
#pragma unroll 1
  for (int pass = 0; j > 0 && pass < most_passes; ++pass) {
#pragma unroll 1
    for (int k = team.rank; k < j; k += Team::size) {
      R sum = 0;
#pragma unroll 4
      for (int i = 0; i < z.rows; ++i) sum += z(i, k) * x(i);
      overlaps.set(k, sum);
    }
    team.sync();
#pragma unroll 1
    for (int i = team.rank; i < z.rows; i += Team::size) {
      R sum = 0;
#pragma unroll 4
      for (int k = 0; k < j; ++k) sum += z(i, k) * overlaps(k);
      x.set(i, x(i) - sum);
    }
    team.sync();
    const R before = squares;
    squares = sum_of_squares(team, x);
    // A pass that removes more than this also hands on the errors of the earlier columns.
    if (squares >= before - before / 1024) break;
  }
  const R norm = sqrt(squares);
#pragma unroll 1
  for (int i = team.rank; i < z.rows; i += Team::size) x.set(i, norm == 0 ? 0 : x(i) / norm);
  team.sync();
}

// One thread's work on one vector. x(i) is a reference to its entry in row i of the matrix.
template <class Matrix, class Vector>
struct InverseIteration {
  using R = typename Matrix::R;
  using C = Complex<R>;
  static constexpr int reals_per_row = 4;  // of scratch

  ScaledBlock<Matrix> t;
  Vector x;
  R w, delta, lag;

  // `direction` is 1 if the vectors are taken by ascending values, and else -1.
  __device__ __forceinline__ InverseIteration(ScaledBlock<Matrix> block, R value, Vector vector,
                                              R direction)
      : t(block),
        x(vector),
        w(value * block.scale),
        delta(2 * UnitRange<R>::eps * fmax(block.one_norm(), R(1))),
        lag(direction * R(1.5) * delta) {}

  // Entries between -1 and 1 that look random, and are never 0.
  __device__ __forceinline__ void start(int seed) const {
#pragma unroll 1
    for (int i = t.first; i < t.end; ++i) {
      unsigned bits = (unsigned(seed) << 16 | i) + 1;
      for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 15) * 0x9e3779b1u;
      x(i) = int(bits | 1) * R(0x1p-31);
    }
  }

  // Gaussian elimination with partial pivoting. Of U it keeps only each row's candidate for the
  // pivot, from which the interchanges and the other entries follow.
  template <class Scratch>
  __device__ __forceinline__ void step(Scratch kept) const {
    if (t.first == t.end) return;
    const auto stored = [&](int i, int at) { return C(kept(i, at), kept(i, at + 1)); };
    const auto store = [&](int i, int at, C z) {
      kept.set(i, at, z.re), kept.set(i, at + 1, z.im);
    };
    constexpr int candidate = 0, side = 2;

    C pivot = shifted(t.first), right = t.beside(t.first), y = x(t.first);
#pragma unroll 1
    for (int i = t.first; i < t.end - 1; ++i) {
      const bool swaps = is_swapped(pivot, i);
      const C m = swaps ? pivot * (1 / t.beside(i)) : inverse(pivot) * t.beside(i), b = x(i + 1);
      store(i, candidate, pivot);
      store(i, side, swaps ? b : y);
      pivot = swaps ? right - m * shifted(i + 1) : shifted(i + 1) - m * right;
      right = (swaps ? -m : C(1)) * t.beside(i + 1);
      y = swaps ? y - m * b : b - m * y;
    }

    C next = y * inverse(pivot), after_next = 0;
    x(t.end - 1) = next.im;
#pragma unroll 1
    for (int i = t.end - 2; i >= t.first; --i) {
      pivot = stored(i, candidate);
      y = stored(i, side);
      if (is_swapped(pivot, i)) {
        y = (y - shifted(i + 1) * next - after_next * t.beside(i + 1)) * (1 / t.beside(i));
      } else {
        right = t.beside(i);
        if (i > t.first && is_swapped(stored(i - 1, candidate), i - 1))
          right = -(stored(i - 1, candidate) * (1 / t.beside(i - 1))) * t.beside(i);
        y = (y - right * next) * inverse(pivot);
      }
      after_next = next;
      next = y;
      x(i) = y.im;
    }
  }

  // Whether more steps would gain nothing.
  __device__ __forceinline__ bool is_settled() const { return residual(w) <= 3 * delta; }

  // Whether x is an eigenvector to working accuracy, even if w was only near its eigenvalue.
  __device__ __forceinline__ bool has_converged() const {
    R product = 0, squares = 0;
#pragma unroll 1
    for (int i = t.first; i < t.end; ++i) product += x(i) * applied(w, i), squares += x(i) * x(i);
    return residual(w + product / squares) <= 10 * (t.end - t.first) * delta;
  }

  // Makes the first of the largest entries positive, as LAPACK does.
  __device__ __forceinline__ void fix_sign() const {
    R largest = 0;
#pragma unroll 1
    for (int i = t.first; i < t.end; ++i) largest = fabs(x(i)) > fabs(largest) ? x(i) : largest;
#pragma unroll 1
    for (int i = t.first; i < t.end && largest < 0; ++i) x(i) = -x(i);
  }

 private:
  __device__ __forceinline__ C shifted(int i) const { return {t.diagonal(i) - w + lag, -delta}; }

  __device__ __forceinline__ bool is_swapped(C pivot, int i) const {
    return fabs(pivot.re) + fabs(pivot.im) < fabs(t.beside(i));
  }

  // No pivot is much smaller than delta, so its square is safe.
  static __device__ __forceinline__ C inverse(C pivot) {
    return conj(pivot) * (1 / plus_square(R(0), pivot));
  }

  // Row i of (T - shift) x.
  __device__ __forceinline__ R applied(R shift, int i) const {
    R sum = (t.diagonal(i) - shift) * x(i);
    if (i > t.first) sum += t.beside(i - 1) * x(i - 1);
    return i < t.end - 1 ? sum + t.beside(i) * x(i + 1) : sum;
  }

  // NaN for a zero vector.
  __device__ __forceinline__ R residual(R shift) const {
    R errors = 0, squares = 0;
#pragma unroll 1
    for (int i = t.first; i < t.end; ++i)
      errors = plus_square(errors, applied(shift, i)), squares += x(i) * x(i);
    return sqrt(errors / squares);
  }
};

// Turns a flag for each of the first `count` vectors into a list of those flagged, counting from 1,
// and then zeros. Only member 0 gets its length.
template <class Team, class Failures>
__device__ __forceinline__ int list_failures(Team team, Failures ifail, int count) {
  int failures = 0;
  team.sync();
  if (team.rank == 0) {
#pragma unroll 1
    for (int j = 0; j < ifail.rows; ++j) {
      const bool failed = j < count && ifail(j);
      ifail.set(j, 0);
      if (failed) ifail.set(failures++, j + 1);
    }
  }
  return failures;
}

// Computes `count` vectors, and returns what list_failures does. vectors.iteration(j) is the
// InverseIteration for number j, and vectors.orthonormalise(team, j, scratch) is a collective.
//
// As many members as `work` has room for take a vector each, of a matrix of order n. After each
// step the whole team orthonormalises those vectors in turn.
template <class Team, class Vectors, class Failures, class Work>
__device__ __forceinline__ int iterate_inversely(Team team, Vectors vectors, int n, int count,
                                                 Failures ifail, Work work) {
  using Iteration = decltype(vectors.iteration(0));
  constexpr int most_steps = 6, reals = Iteration::reals_per_row;
  const int width = lesser(Team::size, work.rows / (reals * n));
  const Work kept{work.data + team.rank % width, n, reals, reals * width, width};
#pragma unroll 1
  for (int first = 0; first < count; first += width) {
    const int end = lesser(first + width, count), own = first + team.rank;
    const bool has_own = own < end;
    const Iteration iteration = vectors.iteration(has_own ? own : first);
    if (has_own) iteration.start(own);
#pragma unroll 1
    for (int step = 0; step < most_steps; ++step) {
      if (has_own) iteration.step(kept);
      team.sync();
#pragma unroll 1
      for (int j = first; j < end; ++j) vectors.orthonormalise(team, j, work);
      if (step > 0 && team.reduce(int(has_own && !iteration.is_settled()), Sum{}) == 0) break;
    }
    if (has_own) {
      ifail.set(own, !iteration.has_converged());
      iteration.fix_sign();
    }
  }
  return list_failures(team, ifail, count);
}
