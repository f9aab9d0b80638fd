// A whole eigenproblem in the registers of one thread.
#pragma once
#include "core/exchange.cuh"
#include "core/tile.cuh"
#include "eigen/jobs.cuh"
#include "eigen/network.cuh"
#include "eigen/unit_steps.cuh"

// With vectors, OneText makes all sweeps share their code. That costs a search before each, and
// spares the instruction cache. HeldResults stores them at constant indices only, so that a
// caller's arrays can stay in registers.
template <bool OneText, bool HeldResults = false>
struct EigenThread {};

// Up to this order each eigenvalue has a sweep of its own length in the text of the kernel.
// A longer text would outgrow the instruction cache.
template <class R>
inline constexpr int most_exact_sweeps = same_type<R, float> ? 16 : 12;

// A tridiagonal matrix of size near 1, and Rows rows of its vectors. e[i] lies above d[i].
template <class T, int N, int Rows, class Method = ExplicitShifts<Real<T>>>
struct ThreadTridiagonal {
  using R = Real<T>;
  using Sweep = typename Method::Sweep;
  Method method;
  R d[N], e[N];
  T z[greater(Rows, 1)][N];
  int budget = sweeps_per_value * N;

  // Puts the eigenvalues in w, ascending, and the vectors in `vectors`. Returns `info`.
  template <bool OneText, bool HeldResults, class W, class Z>
  __device__ __forceinline__ int solve(EigenThread<OneText, HeldResults>, Magnitude<R> size, W w,
                                       Z vectors) {
    iterate(EigenThread<OneText>{}, w);
    return deliver<HeldResults>(size, w, vectors);
  }

  // Its first half, which leaves the eigenvalues in d and may use w as scratch.
  template <bool OneText, class W>
  __device__ __forceinline__ void iterate(EigenThread<OneText>, [[maybe_unused]] W w) {
    if constexpr (OneText) {
      deflate_by_one_text(StepsTo<N - 1>{});
    } else if constexpr (Rows > 0 || N <= most_exact_sweeps<R>) {
      deflate_each(StepsTo<N - 1>{});
    } else {
      deflate_in_phases(w, StepsTo<ceil_div(N, phase)>{});
#pragma unroll
      for (int j = 0; j < N; ++j) d[j] = w(j);
    }
  }

  template <bool HeldResults = false, class W, class Z>
  __device__ __forceinline__ int deliver(Magnitude<R> size, W w, [[maybe_unused]] Z vectors) {
    const Outcome<R> outcome(size, budget >= 0, N);
#pragma unroll
    for (int j = 0; j < N; ++j) d[j] *= outcome.scale;
    if constexpr (has_vectors<Z> && HeldResults) {
      sort_and_store(w, vectors, StepsTo<N>{});
    } else if constexpr (has_vectors<Z>) {
      store_in_order(w, vectors);
    } else {
      sort_by_network<N, N>(matrix_at<R, false>(d, N, 1, N));
#pragma unroll
      for (int j = 0; j < N; ++j) w.set(j, d[j]);
    }
    return outcome.info;
  }

 private:
  static constexpr int phase = ceil_div(N, 6);

  template <int last>
  __device__ __forceinline__ bool needs_sweep() {
    return Method::is_needed(d[last - 1], e[last], d[last]) && --budget >= 0;
  }

  // The two halves of a sweep's work on row i, which must be a constant.
  __device__ __forceinline__ void settle(int i, int first, Settled<R> row) {
    d[i] = row.d;
    if (i > first) e[i] = row.e_above;
  }
  __device__ __forceinline__ void rotate(int i, int first, Sweep& sweep) {
    settle(i, first, sweep.step(e[i + 1], d[i + 1]));
    if constexpr (Rows > 0) {
#pragma unroll
      for (int r = 0; r < Rows; ++r) sweep.rotation.apply(z[r][i], z[r][i + 1]);
    }
  }

  template <int first, int last>
  __device__ __forceinline__ void sweep_rows() {
    const R shift = wilkinson_shift(d[last - 1], e[last] * e[last], d[last]);
    Sweep sweep = method.sweep(d[first], shift, last);
#pragma unroll
    for (int i = first; i < last; ++i) rotate(i, first, sweep);
    settle(last, first, sweep.finish());
  }

  // Returns whether the sweep goes on.
  template <int i>
  __device__ __forceinline__ bool rotate_towards(int last, Sweep& sweep) {
    rotate(i, 0, sweep);
    if (i + 1 == last) settle(i + 1, 0, sweep.finish());
    return i + 1 != last;
  }

  // Each problem of a warp deflates at its own pace, where `deflate_each` waits for the slowest at
  // every eigenvalue.
  template <int... step>
  __device__ __forceinline__ void deflate_by_one_text(Steps<step...>) {
#pragma unroll 1
    for (int last = N - 1;;) {
      R above = 0, between = 0, below = 0;
#pragma unroll
      for (int i = N - 1; i > 0; --i) {
        if (i != last) continue;
        above = d[i - 1], between = e[i], below = d[i];
        if (!Method::is_needed(above, between, below)) --last;
      }
      if (last == 0 || --budget < 0) return;
      Sweep sweep = method.sweep(d[0], wilkinson_shift(above, between * between, below), last);
      static_cast<void>((rotate_towards<step>(last, sweep) && ...));
    }
  }

  template <int last>
  __device__ __forceinline__ void deflate() {
#pragma unroll 1
    while (needs_sweep<last>()) sweep_rows<0, last>();
  }

  template <int... step>
  __device__ __forceinline__ void deflate_each(Steps<step...>) {
    (deflate<N - 1 - step>(), ...);
  }

  // Each eigenvalue leaves from the last row, and the matrix slides down after it, so that one
  // text serves a phase of several. Rows of zeros follow it, which a sweep passes through.
  template <int first, class W>
  __device__ __forceinline__ void deflate_phase(W unsorted) {
    if constexpr (first == N - 1) {
      unsorted.set(first, d[first]);
    } else {
      e[first] = 0;
#pragma unroll 1
      for (int found = first; found < lesser(first + phase, N);) {
        if (needs_sweep<N - 1>()) sweep_rows<first, N - 1>();
        if (budget >= 0 && Method::is_needed(d[N - 2], e[N - 1], d[N - 1])) continue;
        unsorted.set(found++, d[N - 1]);
#pragma unroll
        for (int i = N - 1; i > first; --i) {
          d[i] = d[i - 1];
          e[i] = e[i - 1];
        }
        d[first] = 0;
      }
    }
  }

  template <class W, int... step>
  __device__ __forceinline__ void deflate_in_phases(W unsorted, Steps<step...>) {
    (deflate_phase<step * phase>(unsorted), ...);
  }

  template <int j>
  __device__ __forceinline__ void insert_column() {
#pragma unroll
    for (int k = j; k > 0; --k) {
      const ExchangeIf exchange{d[k] < d[k - 1]};
      exchange(d[k - 1], d[k]);
#pragma unroll
      for (int r = 0; r < Rows; ++r) exchange(z[r][k - 1], z[r][k]);
    }
  }

  template <class W, class Z, int... j>
  __device__ __forceinline__ void sort_and_store(W w, Z vectors, Steps<j...>) {
    (insert_column<j>(), ...);
    (w.set(j, d[j]), ...);
#pragma unroll
    for (int i = 0; i < Rows * N; ++i) vectors.set(i / N, i % N, z[i / N][i % N]);
  }

  // Counting places costs less than exchanging columns of registers.
  template <class W, class Z>
  __device__ __forceinline__ void store_in_order(W w, Z vectors) {
#pragma unroll
    for (int j = 0; j < N; ++j) {
      int place = 0;
#pragma unroll
      for (int i = 0; i < N; ++i) place += i < j ? !(d[j] < d[i]) : i > j && d[i] < d[j];
      w.set(place, d[j]);
      const auto column = vectors.from(0, place);
#pragma unroll
      for (int r = 0; r < Rows; ++r) column.set(r, z[r][j]);
    }
  }
};

// The lower triangle of a Hermitian matrix, which its reflectors replace.
template <class T, int N>
struct ThreadHermitian {
  using R = Real<T>;
  static constexpr int reflectors = greater(0, is_complex<T> ? N - 1 : N - 2);
  T a[N][N], factor[N];

  // Scales it to a size near 1.
  template <class A>
  __device__ __forceinline__ Magnitude<R> load(A lower) {
    Magnitude<R> size;
    each(
        [&](T& x, int i, int j) { size.include(x = i == j ? T(real(lower(i, j))) : lower(i, j)); });
    each([&](T& x, int, int) { x = x * size.to_unit(); });
    return size;
  }

  template <int Rows, int... k>
  __device__ __forceinline__ void reduce(ThreadTridiagonal<T, N, Rows>& t, Steps<k...>) {
    ((t.e[k + 1] = reflect<k>()), ...);
    if constexpr (reflectors < N - 1) t.e[N - 1] = real(a[N - 1][N - 2]);
#pragma unroll
    for (int i = 0; i < N; ++i) t.d[i] = real(a[i][i]);
    if constexpr (Rows > 0) {
#pragma unroll
      for (int i = 0; i < N * N; ++i) t.z[i / N][i % N] = T(i / N == i % N);
      (accumulate<reflectors - 1 - k>(t.z), ...);
    }
  }

 protected:
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int j = 0; j < N; ++j) {
#pragma unroll
      for (int i = 0; i < N; ++i)
        if (i >= j) visit(a[i][j], i, j);
    }
  }

  // Reduces column k, and returns its entry of e.
  template <int k>
  __device__ __forceinline__ R reflect() {
    R squares = 0;
#pragma unroll
    for (int i = k + 1; i < N; ++i) squares = plus_square(squares, a[i][k]);
    const UnitReflector<T> h(squares);
    const R beta = h.beta(a[k + 1][k]);
    a[k + 1][k] = a[k + 1][k] - T(beta);
    factor[k] = h.factor(a[k + 1][k]);
    if constexpr (k < N - 2) update<k>();  // the last one is a phase, which leaves d as it is
    return beta;
  }

  template <int k>
  __device__ __forceinline__ void update() {
    R energy = 0;
    T w[N];
#pragma unroll
    for (int i = k + 1; i < N; ++i) {
      w[i] = a[i][k] * real(a[i][i]);
#pragma unroll
      for (int j = k + 1; j < N; ++j)
        if (j != i) w[i] = minus_product(w[i], j < i ? -a[i][j] : -conj(a[j][i]), a[j][k]);
      energy += real(conj(a[i][k]) * w[i]);
    }
#pragma unroll
    for (int i = k + 1; i < N; ++i) w[i] = update_entry(factor[k], energy, a[i][k], w[i]);
    each([&](T& x, int i, int j) {
      if (j > k) x = minus_product(minus_product(x, a[i][k], conj(w[j])), w[i], conj(a[j][k]));
    });
  }

  // z <- H(k) * z, for a z that is the identity in its first k + 2 rows and columns.
  template <int k>
  __device__ __forceinline__ void accumulate(T (&z)[N][N]) const {
#pragma unroll
    for (int j = k + 1; j < N; ++j) {
      T product = j == k + 1 ? conj(a[j][k]) : T(0);
#pragma unroll
      for (int i = k + 2; i < N; ++i)
        if (j > k + 1) product = minus_product(product, -conj(a[i][k]), z[i][j]);
      product = factor[k] * product;
#pragma unroll
      for (int i = k + 1; i < N; ++i) z[i][j] = minus_product(z[i][j], a[i][k], product);
    }
  }
};

template <class Problem, bool OneText, bool HeldResults, class Team, class A, class W, class Work>
__device__ __forceinline__ int eigen_hermitian(EigenThread<OneText, HeldResults> tag, Team, A a,
                                               W w, Work) {
  using T = typename A::Value;
  constexpr int N = Problem::m_size;
  constexpr bool upper = Problem::fill_mode == fill_mode::upper;
  ThreadHermitian<T, N> matrix;
  ThreadTridiagonal<T, N, wants_vectors<Problem> ? N : 0> t;
  const auto size = matrix.load(a.template transposed<upper>().template conjugated<upper>());
  matrix.reduce(t, StepsTo<matrix.reflectors>{});
  return t.solve(tag, size, w, vectors_in<Problem>(a));
}

template <class Problem, bool OneText, class Team, class D, class E, class Z>
__device__ __forceinline__ int eigen_tridiagonal(EigenThread<OneText> tag, Team team, D d, E e,
                                                 Z z) {
  using R = typename D::Value;
  constexpr int N = Problem::m_size;
  ThreadTridiagonal<Either<has_vectors<Z>, DataOf<Problem, R>, R>, N, has_vectors<Z> ? N : 0> t;
  Magnitude<R> size;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    size.include(t.d[i] = d(i));
    size.include(t.e[i] = i > 0 ? e(i - 1) : 0);
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    t.d[i] *= size.to_unit();
    t.e[i] *= size.to_unit();
    if constexpr (has_vectors<Z>) {
#pragma unroll
      for (int r = 0; r < N; ++r) t.z[r][i] = initial_vectors<Problem>(z, r, i);
    }
  }
  return clear_off_diagonal(team, e, t.solve(tag, size, d, z));
}
