// LU with partial pivoting on a tile whose threads each hold many rows and many columns,
// so that a step exchanges few elements for its multiply-adds. Rows never move.
#pragma once
#include "core/chunk.cuh"
#include "lu/placed_tile.cuh"

// Count elements in shared memory for each of Ways threads, who move their own 16 bytes at a time.
// Padding keeps the teams of a warp in different banks.
template <class T, int Count, int Ways, bool IsPadded>
struct Shares {
  static constexpr unsigned wide = 16 / sizeof(T);
  Chunk<T, wide> chunks[ceil_div(Count, wide) | IsPadded][Ways];

  __device__ __forceinline__ T& at(unsigned way, unsigned index) {
    return chunks[index / wide][way].values[index % wide];
  }
  // As the elements are numbered when they are dealt to the ways in turn.
  __device__ __forceinline__ T& dealt(unsigned number) { return at(number % Ways, number / Ways); }
};

// The factorisation of an M x N matrix on a P x Q grid. A warp holds whole columns, so it needs
// another warp only for the multipliers.
template <class Team, class T, int M, int N, int P, int Q>
struct GridLu {
  using Matrix = Tile<T, M, N, P, Q>;
  // The pivot column, dealt to all the lanes of a warp, since only P of them hold it in the matrix.
  using Column = PlacedTile<T, M, 1, Team::lanes, 1>;
  static constexpr int rows = Matrix::rows, cols = Matrix::cols, lanes = Team::lanes;
  static constexpr int steps = lesser(M, N);
  static_assert(Team::size == P * Q && P > 1 && M <= 256, "rows are numbered in bytes");

  // Where the interchanges have taken each row, and which row they have brought to each place.
  struct Order {
    unsigned char place[M], origin[M];
  };

  template <class View>
  __device__ __forceinline__ GridLu(Team members, View from)
      : team(members), a(members.rank), column(members.own_warp(), from) {
    a.load(team, from);
  }

  // Stores L and U, and returns `info`. Then `order` is known.
  template <class View, class Rule>
  __device__ __forceinline__ int factor(View to, Rule rule) {
    eliminate(to, rule, StepsTo<ceil_div(steps, Q)>{});
#pragma unroll
    for (int r = 0; r < Column::rows; ++r) {
      if (team.warp == 0 && column.place[r] >= 0) {
        order().place[column.row(r)] = column.place[r];
        order().origin[column.place[r]] = column.row(r);
      }
    }
    if constexpr (Team::warps > 1)
      first_zero = team.reduce(first_zero, Least{});
    else
      team.sync();
    store_lower(to);
    team.sync();
    return first_zero < N ? first_zero + 1 : 0;
  }

  __device__ __forceinline__ Order& order() const { return team.template shared<Order>(); }

 private:
  struct RowLine : Shares<T, cols, Q, (lanes < warp_size)> {};
  // Where warps take turns to search, two lines take turns, so that one barrier a step is enough.
  static constexpr int turns = Team::warps > 1 ? 2 : 1;
  using ColumnLine = Shares<T, Column::rows * lanes / P, P, (lanes < warp_size)>;

  Team team;
  Matrix a;
  Column column;
  int first_zero = N;

  template <class View, class Rule, int... kc>
  __device__ __forceinline__ void eliminate(View to, Rule rule, Steps<kc...>) {
    (eliminate_slot_column<kc>(to, rule), ...);
  }

  // Each row of U is stored as it is found, so that the updates need not spare finished rows.
  template <int kc, class View, class Rule>
  __device__ __forceinline__ void eliminate_slot_column(View to, Rule rule) {
#pragma unroll 1
    for (int kq = 0; kq < lesser(Q, steps - kc * Q); ++kq) {
      const int k = kc * Q + kq;
      const RowName row = find_multipliers<kc>(kq, rule);
      share_row<kc>(row);
      T multipliers[rows];
#pragma unroll
      for (int r = 0; r < rows; ++r)
        multipliers[r] = Q == 1 ? column.slot[r][0] : column_line(kq).at(a.p, r);
      column.interchange(k, row.place());
#pragma unroll
      for (int c = kc; c < cols; c += P) {
        const int j = a.col(c + a.p);
        if (team.active && j >= k && j < N) to.set(k, j, row_line().at(a.q, c + a.p));
      }
#pragma unroll
      for (int c = kc; c < cols; ++c) {
        const T above = row_line().at(a.q, c);
#pragma unroll
        for (int r = 0; r < rows; ++r) {
          T& x = a.slot[r][c];
          if (c > kc || a.q > kq) x = minus_product(x, multipliers[r], above);
          if (c == kc && a.q == kq) x = multipliers[r];
        }
      }
    }
  }

  // Leaves column kc * Q + kq over its pivot in the line, or in `column` if Q is 1, and names the
  // pivot's row.
  template <int kc, class Rule>
  __device__ __forceinline__ RowName find_multipliers(int kq, Rule rule) {
    const int k = kc * Q + kq;
    RowName row;
    if constexpr (Team::warps == 1) team.sync();
    if (Team::warps == 1 || team.warp == kq / (lanes / P)) {
      deal_column<kc>(kq);
      row = column.template best_bid<0>(k).row;
      const T pivot = shuffle<lanes>(column.template in_place<0>(row.place(), 0), row.source());
      if (is_zero(pivot)) first_zero = lesser(first_zero, k);
      const Divisor<T> divisor(is_zero(pivot) ? T(1) : pivot);
#pragma unroll
      for (int r = 0; r < Column::rows; ++r) {
        column.slot[r][0] = divisor.divide(column.slot[r][0]);
        if constexpr (Q > 1) column_line(kq).dealt(column.row(r)) = column.slot[r][0];
      }
      if (column.p == 0) {
        if (team.active) rule.record(k, row.place());
        if constexpr (Team::warps > 1) team.template shared<RowName[2]>()[kq % 2] = row;
      }
    }
    if constexpr (Team::warps > 1) {
      team.sync();
      row = team.template shared<RowName[2]>()[kq % 2];
    }
    return row;
  }

  // Leaves it in the line, from slot column First on.
  template <int First>
  __device__ __forceinline__ void share_row(RowName row) const {
    const unsigned i = row.slot() * lanes + unsigned(row.source()) % lanes;
    if constexpr (lanes < warp_size) {
#pragma unroll
      for (int r = 0; r < rows; ++r)
        if (a.row(r) == int(i)) write_row<First>(a.slot[r]);
    } else if (int(i % P) == a.p) {
      write_slot_row<First, 0, rows>(i / P);
    }
    team.own_warp().sync();
  }

  template <class View>
  __device__ __forceinline__ void store_lower(View to) const {
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      if (!team.active || a.row(r) >= M) continue;
      const int place = order().place[a.row(r)], end = lesser(place, steps) - a.q;
      const auto own = to.from(place, a.q);
#pragma unroll
      for (int c = 0; c < ceil_div(steps, Q); ++c)
        if (c * Q < end) own.set(0, c * Q, a.slot[r][c]);
    }
  }

  __device__ __forceinline__ RowLine& row_line() const { return team.template shared<RowLine>(); }
  __device__ __forceinline__ ColumnLine& column_line(int kq) const {
    return team.template shared<ColumnLine[turns]>()[kq % turns];
  }

  template <int kc>
  __device__ __forceinline__ void deal_column(int kq) {
    if (a.q == kq) {
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        (Q == 1 ? column.slot[r][0] : column_line(kq).at(a.p, r)) = a.slot[r][kc];
      }
    }
    if constexpr (Q > 1) {
      team.own_warp().sync();
#pragma unroll
      for (int r = 0; r < Column::rows; ++r)
        column.slot[r][0] = column_line(kq).dealt(column.row(r));
    }
  }

  template <int First>
  __device__ __forceinline__ void write_row(const T (&row)[cols]) const {
#pragma unroll
    for (int c = First - First % int(RowLine::wide); c < cols; ++c) row_line().at(a.q, c) = row[c];
  }

  // The row is in one of the slots Begin to End - 1, and the whole warp agrees on which.
  template <int First, int Begin, int End>
  __device__ __forceinline__ void write_slot_row(int slot) const {
    constexpr int middle = (Begin + End) / 2;
    if constexpr (End - Begin == 1) {
      write_row<First>(a.slot[Begin]);
      keep_apart<Begin>();
    } else if (slot < middle) {
      write_slot_row<First, Begin, middle>(slot);
    } else {
      write_slot_row<First, middle, End>(slot);
    }
  }

  // Stops the compiler from merging branches that end alike, which would cost a move for each
  // element, or index the tile at run time.
  template <int Branch>
  static __device__ __forceinline__ void keep_apart() {
#ifdef __CUDACC__
    asm volatile("// branch %0" ::"n"(Branch) : "memory");
#endif
  }
};
