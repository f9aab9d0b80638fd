// A whole small SVD in the registers of one thread.
#pragma once
#include "householder/slabs.cuh"
#include "svd/dqds.cuh"
#include "svd/gesvd.cuh"
#include "svd/reduce_tile.cuh"

struct SvdInRegisters {};

// A factor that is not wanted has no rows, and is never computed since it is never stored.
template <class T, int Rows, int Cols>
struct FactorInRegisters : Tile<T, greater(Rows, 1), Cols, 1, 1> {
  __device__ __forceinline__ FactorInRegisters() : Tile<T, greater(Rows, 1), Cols, 1, 1>(0) {}

  __device__ __forceinline__ void make_identity() {
    this->each([](T& element, int r, int c) { element = T(r == c); });
  }

  __device__ __forceinline__ void rotate(int i, Rotation<Real<T>> rotation) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) rotation.apply(this->slot[r][i], this->slot[r][i + 1]);
  }

  __device__ __forceinline__ void negate_if(bool wanted, int i) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) this->slot[r][i] = wanted ? -this->slot[r][i] : this->slot[r][i];
  }

  __device__ __forceinline__ void exchange_if(bool wanted, int i, int j) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const T first = this->slot[r][i], second = this->slot[r][j];
      this->slot[r][i] = wanted ? second : first;
      this->slot[r][j] = wanted ? first : second;
    }
  }
};

// The bidiagonal matrix of order N, and the factors of a SingularFactors type Z.
template <class T, int N, class Z, int UCols = N>
struct SmallSvd {
  using R = Real<T>;
  using Vector = View<R, R, false>;
  using Qr = BidiagonalQr<Vector, Vector>;

  R diagonal[N], above[N];
  FactorInRegisters<T, Z::u_rows, UCols> u;
  FactorInRegisters<T, Z::c_rows, N> c;
  FactorInRegisters<T, Z::v_rows, N> v;

  __device__ __forceinline__ Vector d() { return matrix_at<R, false>(diagonal, N, 1, N); }
  __device__ __forceinline__ Vector e() { return matrix_at<R, false>(above, N - 1, 1, N); }

  __device__ __forceinline__ void rotate(int i, Rotation<R> left, Rotation<R> right) {
    u.rotate(i, Z::is_lower ? right : left);
    c.rotate(i, Z::is_lower ? right : left);
    v.rotate(i, Z::is_lower ? left : right);
  }

  // As `bidiagonal_svd`.
  template <class Team>
  __device__ __forceinline__ int solve(Team team) {
    if constexpr (Z::is_empty && N > 2) {
      if (values_by_dqds<N>(d(), e())) return 0;
    }
    const BidiagonalScale<R> scale(bidiagonal_size<N>(team, d(), e()));
    scale_bidiagonal<N>(team, d(), e(), scale.forward);
    int info = N;
    if (scale.is_finite) {
      Qr qr(d(), e());
      converge_from<N - 1>(qr);
      info = 0;
#pragma unroll
      for (int i = 0; i + 1 < N; ++i) info += above[i] != 0;
      if (info == 0) sort(StepsTo<N>{});
    }
    scale_bidiagonal<N>(team, d(), e(), scale.back);
    return info;
  }

 private:
  template <int Hi>
  __device__ __forceinline__ void converge_from([[maybe_unused]] Qr& qr) {
    if constexpr (Hi == 1 && Z::is_empty) {
      if (!qr.has_converged(1)) solve_leading_pair();
      above[0] = 0;
    } else if constexpr (Hi > 0) {
      constexpr int usual_sweeps = 6;
      qr.hi = Hi;
#pragma unroll 1
      for (int turn = 0; !qr.has_converged(Hi); ++turn) {
        if (!qr.template prepare<Hi>(turn >= usual_sweeps) || !qr.may_sweep()) break;
        qr.template sweep<Hi>(*this);
      }
      above[Hi - 1] = qr.has_converged(Hi) ? R(0) : above[Hi - 1];
      converge_from<Hi - 1>(qr);
    }
  }

  // The sum and difference of a 2 x 2's values are hypotenuses, and their product is a determinant.
  __device__ __forceinline__ void solve_leading_pair() {
    const R large = fmax(fabs(diagonal[0]), fabs(diagonal[1]));
    const R small = fmin(fabs(diagonal[0]), fabs(diagonal[1]));
    const R sum = Rotation<R>::of(large + small, above[0]).r;
    diagonal[0] = fmax(R(0.5) * (sum + Rotation<R>::of(large - small, above[0]).r), fabs(above[0]));
    diagonal[1] = Divisor<R>(diagonal[0]).divide(large) * small;
  }

  // By insertion, with every index a constant.
  template <int... next>
  __device__ __forceinline__ void sort(Steps<next...>) {
    (insert<next>(), ...);
  }

  template <int next>
  __device__ __forceinline__ void insert() {
    v.negate_if(diagonal[next] < 0, next);
    diagonal[next] = fabs(diagonal[next]);
#pragma unroll
    for (int i = next; i > 0; --i) {
      const R first = diagonal[i - 1], second = diagonal[i];
      const bool wanted = first < second;
      diagonal[i - 1] = wanted ? second : first;
      diagonal[i] = wanted ? first : second;
      u.exchange_if(wanted, i - 1, i);
      c.exchange_if(wanted, i - 1, i);
      v.exchange_if(wanted, i - 1, i);
    }
  }
};

template <int N, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(SvdInRegisters, Team team, D d, E e, Z z) {
  SmallSvd<typename decltype(z.u)::Value, N, Z> svd;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    svd.diagonal[i] = d(i);
    if (i + 1 < N) svd.above[i] = e(i);
  }
  svd.u.load(team, z.u);
  svd.c.load(team, z.c);
  svd.v.load(team, z.v);
  const int info = svd.solve(team);
  svd.u.store(team, z.u);
  svd.c.store(team, z.c);
  svd.v.store(team, z.v);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    d.set(i, svd.diagonal[i]);
    if (i + 1 < N) e.set(i, svd.above[i]);
  }
  return info;
}

template <class Svd, class Team, class A, class S, class U, class V, class Work>
__device__ __forceinline__ int tall_svd(SvdInRegisters, Team team, A a, S s, U u, V v, Work) {
  using T = typename A::Value;
  constexpr int M = Svd::m, N = Svd::n;
  SmallSvd<T, N, decltype(rotated_factors<Svd>(u, v)), Svd::left_cols> svd;
  T packed[M * N], left_factors[N], right_factors[N];
  const auto reflectors = matrix_at<T, false>(packed, M, N, M);
  const auto out = reduction_into(svd.d(), svd.e(), matrix_at<T, false>(left_factors, N, 1, N),
                                  matrix_at<T, false>(right_factors, N, 1, N));
  const auto back =
      bidiagonalise_scaled<M, N, Svd::has_vectors>(ReducedInTile<1, 1>{}, team, a, reflectors, out);

  if constexpr (Svd::has_right) {
    svd.v.make_identity();
    if constexpr (N > 1) {
      FactorInRegisters<T, N - 1, N - 1> trailing;
      trailing.make_identity();
      reflect_tile<false>(reflectors.adjoint().from(1, 0), out.taup, N - 1, true, trailing,
                          StepsTo<N - 1>{});
      trailing.each([&](T& element, int r, int c) { svd.v.slot[r + 1][c + 1] = element; });
    }
  }
  if constexpr (Svd::has_left) {
    svd.u.make_identity();
    reflect_tile<false>(reflectors, out.tauq, N, true, svd.u, StepsTo<N>{});
  }
  const int info = svd.solve(team);
  if constexpr (Svd::has_left) svd.u.store(team, u);
  if constexpr (Svd::has_right) svd.v.store(team, v);
#pragma unroll
  for (int i = 0; i < N; ++i) s.set(i, svd.diagonal[i] * back);
  return info;
}
