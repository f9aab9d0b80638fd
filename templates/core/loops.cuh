// The general schedule: loops over views, for a team of one thread or of whole warps.
// Each collective here returns with its writes visible to the team.
#pragma once
#include "core/team.cuh"
#include "core/view.cuh"

// Selects the textbook form of a routine, which works in place at any size.
struct General {};

// Calls visit(i, j) once for each element, with neighbouring threads on neighbouring addresses.
template <Part part = Part::whole, class Team, class Matrix, class Visit>
__device__ __forceinline__ void for_each_element(Team team, Matrix a, Visit visit) {
  constexpr bool by_rows = Matrix::by_rows;
  constexpr bool from_diagonal = part == (by_rows ? Part::upper : Part::lower);
  constexpr bool to_diagonal = part != Part::whole && !from_diagonal;
  const int length = by_rows ? a.cols : a.rows, lines = by_rows ? a.rows : a.cols;

  int shift = 0;  // 2^shift threads share a line
  while ((2 << shift) <= Team::size && (1 << shift) < length) ++shift;
  const int width = 1 << shift, groups = Team::size >> shift;
  const int group = team.rank >> shift, member = team.rank & (width - 1);
  if (team.active && group < groups) {
#pragma unroll 1
    for (int line = group; line < lines; line += groups) {
      const int end = to_diagonal ? lesser(line + 1, length) : length;
#pragma unroll 4
      for (int at = (from_diagonal ? line : 0) + member; at < end; at += width)
        visit(by_rows ? line : at, by_rows ? at : line);
    }
  }
  team.sync();
}

// Replaces each element x by change(x).
template <class Team, class Matrix, class Change>
__device__ __forceinline__ void transform(Team team, Matrix a, Change change) {
  for_each_element(team, a, [&](int i, int j) { a.set(i, j, change(a(i, j))); });
}

template <Part part = Part::whole, class Team, class From, class To>
__device__ __forceinline__ void copy(Team team, From from, To to) {
  for_each_element<part>(team, from, [&](int i, int j) { to.set(i, j, from(i, j)); });
}

// a -= column * row
template <Part part = Part::whole, class Team, class Matrix, class Column, class Row>
__device__ __forceinline__ void subtract_outer(Team team, Matrix a, Column column, Row row) {
  for_each_element<part>(
      team, a, [&](int i, int j) { a.set(i, j, minus_product(a(i, j), column(i, 0), row(0, j))); });
}
