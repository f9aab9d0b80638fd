// The bidiagonal iteration with vectors. One member runs several sweeps and logs their rotations.
// Then every member takes its rows through all of those sweeps in a single pass.
#pragma once
#include "svd/bidiagonal.cuh"

// Sweeps are logged at a time, and a member works on Rows rows at once.
template <int Sweeps, int Rows>
struct LoggedSweeps {};

// Rotation i of sweep s needs rotation i + 1 of the sweep before it, so it is due at time i + s.
// A rotation that no sweep made is the identity.
template <class R, int N, int Sweeps>
struct alignas(16) RotationLog {
  static constexpr int sweeps = Sweeps, chunk = Sweeps > 2 ? 4 : 2, times = N + Sweeps + chunk;
  struct alignas(2 * sizeof(R)) Turn {
    R c, s;
  };
  using Side = Turn[times][Sweeps];

  Side left, right;
  int first, last;  // the columns that the logged sweeps touch
  int info;

  // Once the sweeps are over, `left` holds each column's partner in the sort: ~j to negate.
  __device__ __forceinline__ int* partners() { return reinterpret_cast<int*>(left); }

  template <class Team>
  __device__ __forceinline__ void clear(Team team, int begin, int end) {
#pragma unroll 1
    for (unsigned at = begin * Sweeps + team.rank; at < end * Sweeps; at += Team::size)
      left[at / Sweeps][at % Sweeps] = right[at / Sweeps][at % Sweeps] = {1, 0};
  }
};

template <class Log>
struct FactorsInLog {
  Log& log;
  int sweep;

  template <class R>
  __device__ __forceinline__ void rotate(int i, Rotation<R> left, Rotation<R> right) const {
    log.left[i + sweep][sweep] = {left.c, left.s};
    log.right[i + sweep][sweep] = {right.c, right.s};
  }
  __device__ __forceinline__ void place(int i, int j, bool negated) const {
    log.partners()[i] = negated ? ~j : j;
  }
};

// Slides a window of one more column than there are sweeps along each row, and loads a chunk ahead.
template <int Rows, class Log, class Team, class Z>
__device__ __forceinline__ void replay(Team team, const typename Log::Side& turns, int first,
                                       int last, Z z) {
  using T = typename Z::Value;
  constexpr int sweeps = Log::sweeps, chunk = Log::chunk;
#pragma unroll 1
  for (int row = team.rank; row < z.rows; row += Rows * Team::size) {
    const auto has_row = [&](int r) {
      return r == 0 || z.rows % (Rows * Team::size) == 0 || row < z.rows - r * Team::size;
    };
    T window[Rows][sweeps + 1], ahead[Rows][chunk];
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const auto own = z.from(row, first);
#pragma unroll
      for (int s = 0; s <= sweeps; ++s)
        window[r][s] = s == 0 && has_row(r) ? own(r * Team::size, 0) : T(0);
#pragma unroll
      for (int c = 0; c < chunk; ++c)
        ahead[r][c] = has_row(r) && first + c < last ? own(r * Team::size, c + 1) : T(0);
    }
#pragma unroll 1
    for (int time = first; time < last + sweeps; time += chunk) {
      const auto own = z.from(row, time);
#pragma unroll
      for (int c = 0; c < chunk; ++c) {
#pragma unroll
        for (int r = 0; r < Rows; ++r) {
#pragma unroll
          for (int s = sweeps; s > 0; --s) window[r][s] = window[r][s - 1];
          window[r][0] = ahead[r][c];
          if (has_row(r) && time + chunk + c < last)
            ahead[r][c] = own(r * Team::size, chunk + c + 1);
        }
#pragma unroll
        for (int s = 0; s < sweeps; ++s) {
          const auto turn = turns[time + c][s];
#pragma unroll
          for (int r = 0; r < Rows; ++r)
            Rotation<Real<T>>{turn.c, turn.s, 0}.apply(window[r][s + 1], window[r][s]);
        }
        const int done = c + 1 - sweeps;
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          if (has_row(r) && unsigned(time + done - first) <= unsigned(last - first))
            own.set(r * Team::size, done, window[r][sweeps]);
      }
    }
  }
}

// `bidiagonal_svd`, with room for the log. It is quickest if each factor lies by columns.
template <int N, int Rows, class Team, class Log, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd_with_log(Team team, Log& log, D d, E e, Z z) {
  const BidiagonalScale<typename D::Value> scale(bidiagonal_size(team, d, e));
  if (team.active) log.clear(team, 0, Log::times);
  scale_bidiagonal(team, d, e, scale.forward);

  const bool works = team.active && scale.is_finite, leads = works && team.rank == 0;
  BidiagonalQr<D, E> qr(d, e);
  while (true) {
    if (leads) {
      int first = N, last = 0;
#pragma unroll 1
      for (FactorsInLog<Log> logger{log, 0}; logger.sweep < Log::sweeps && qr.advance();
           ++logger.sweep) {
        first = lesser(first, qr.lo);
        last = greater(last, qr.hi);
        qr.sweep(logger);
      }
      log.first = first;
      log.last = last;
    }
    team.sync();
    const int first = works ? log.first : 0, last = works ? log.last : 0;
    if (!any_team_in_warp(team, last > 0)) break;
    if (last > 0) {
      replay<Rows, Log>(team, Z::is_lower ? log.right : log.left, first, last, z.u);
      replay<Rows, Log>(team, Z::is_lower ? log.right : log.left, first, last, z.c);
      replay<Rows, Log>(team, Z::is_lower ? log.left : log.right, first, last, z.v);
    }
    team.sync();
    if (last > 0) log.clear(team, first, last + Log::sweeps - 1);
    team.sync();
  }

  int info = N;
  if (leads) {
    FactorsInLog<Log> logger{log, 0};
    log.info = info = qr.finish(logger);
  }
  team.sync();
  if (works && log.info == 0) {
    const FactorsInMemory<Team, Z> factors{team, z};
#pragma unroll 1
    for (int i = 0; i < N; ++i) {
      const int partner = log.partners()[i];
      factors.place(i, partner < 0 ? ~partner : partner, partner < 0);
    }
  }
  scale_bidiagonal(team, d, e, scale.back);
  return info;
}

// Members take a row each, so a square matrix that lies by rows is turned over while they work.
template <class Z>
__device__ __forceinline__ bool needs_turning(Z z) {
  return Z::by_rows && z.rows == z.cols;
}

// The view that shows a matrix as it was, once `turn_over` has moved its elements.
template <class Z>
__device__ __forceinline__ Z turned(Z z) {
  return needs_turning(z) ? Z{z.data, z.rows, z.cols, z.col_stride, z.row_stride} : z;
}

template <class Team, class Z>
__device__ __forceinline__ void turn_over(Team team, Z z) {
  if (!needs_turning(z)) return;
  constexpr int together = 4;  // exchanges whose loads overlap
#pragma unroll 1
  for (int i = team.rank; team.active && i < z.rows; i += Team::size) {
#pragma unroll 1
    for (int j = 0; j < i; j += together) {
      typename Z::Value lower[together], upper[together];
#pragma unroll
      for (int k = 0; k < together; ++k)
        if (j + k < i) lower[k] = z(i, j + k), upper[k] = z(j + k, i);
#pragma unroll
      for (int k = 0; k < together; ++k)
        if (j + k < i) z.set(i, j + k, upper[k]), z.set(j + k, i, lower[k]);
    }
  }
  team.sync();
}

template <class Team, class Z>
__device__ __forceinline__ void turn_each_over(Team team, Z z) {
  turn_over(team, z.u);
  turn_over(team, z.c);
  turn_over(team, z.v);
}

template <class R, int N, int Sweeps>
struct LogAndBidiagonal {
  RotationLog<R, N, Sweeps> log;
  R d[N], e[N];
};

template <int N, int Sweeps, int Rows, class Team, class D, class E, class Z>
__device__ __forceinline__ int bidiagonal_svd(LoggedSweeps<Sweeps, Rows>, Team team, D d, E e,
                                              Z z) {
  using R = typename D::Value;
  auto& storage = team.template shared<LogAndBidiagonal<R, N, Sweeps>>();
  const auto near_d = matrix_at<R, false>(storage.d, N, 1, N);
  const auto near_e = matrix_at<R, false>(storage.e, N - 1, 1, N);
  copy(team, d, near_d);
  copy(team, e, near_e);
  turn_each_over(team, z);
  const int info = bidiagonal_svd_with_log<N, Rows>(team, storage.log, near_d, near_e,
                                                    Z{turned(z.u), turned(z.c), turned(z.v)});
  turn_each_over(team, z);
  copy(team, near_d, d);
  copy(team, near_e, e);
  return info;
}
