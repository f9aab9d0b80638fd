// How Jacobi's groups of columns move. Each move is called with the matching values of a lane's two
// groups, one pair after another.
#pragma once
#include "core/exchange.cuh"
#include "core/team.cuh"

struct PassSecond {
  int distance;
  template <class T>
  __device__ __forceinline__ void operator()(T&, T& second) const {
    second = shuffle_xor(second, distance);
  }
};

template <class Team, bool OfSecond>
struct FetchInWarp {
  Team team;
  int source;
  template <class T>
  __device__ __forceinline__ void operator()(T& first, T& second) const {
    T& value = OfSecond ? second : first;
    value = team.fetch(value, source);
  }
};

// Shared memory through which a team of several warps passes Depth values for each member at once.
template <class T, int Members, int Depth>
struct Mailboxes {
  T slot[Depth * Members];
};

// Posts Depth values of one group to a member's mailbox, or with Collects takes them from it.
// Unrolling makes `at` a constant.
template <class T, int Members, int Depth, bool OfSecond, bool Collects>
struct Mail {
  T* mailbox;
  int at;  // starts at minus the number of values that are already through

  template <class Value>
  __device__ __forceinline__ void operator()(Value& first, Value& second) {
    Value& value = OfSecond ? second : first;
    if (at >= 0 && at < Depth) {
      if constexpr (!Collects)
        mailbox[at * Members] = T(value);
      else if constexpr (same_type<Value, T>)
        value = mailbox[at * Members];
      else
        value = real(mailbox[at * Members]);
    }
    ++at;
  }
};
