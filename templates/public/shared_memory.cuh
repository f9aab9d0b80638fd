// Public helpers that size and cut a buffer. See public/types.cuh for the rule on guards.
#ifndef SOLDX_SHARED_MEMORY
#define SOLDX_SHARED_MEMORY
namespace soldx {

class shared_storage_calculator {
  using size_type = decltype(sizeof(0));
  size_type total = 0;

 public:
  // Pads to `alignment`, then adds `count` pieces of `bytes` each.
  __host__ __device__ constexpr shared_storage_calculator& add(size_type alignment, size_type bytes,
                                                               size_type count = 1) {
    total = (total + alignment - 1) / alignment * alignment + bytes * count;
    return *this;
  }
  __host__ __device__ constexpr size_type get() const { return total; }
};

__host__ __device__ constexpr shared_storage_calculator make_shared_storage_calculator() {
  return {};
}

namespace shared_memory {

// What `slice` returns. Take it apart with a structured binding.
template <class... T>
struct pointers;
template <class A>
struct pointers<A> {
  A* a;
};
template <class A, class B>
struct pointers<A, B> {
  A* a;
  B* b;
};
template <class A, class B, class C>
struct pointers<A, B, C> {
  A* a;
  B* b;
  C* c;
};
template <class A, class B, class C, class D>
struct pointers<A, B, C, D> {
  A* a;
  B* b;
  C* c;
  D* d;
};
template <class A, class B, class C, class D, class E>
struct pointers<A, B, C, D, E> {
  A* a;
  B* b;
  C* c;
  D* d;
  E* e;
};
template <class A, class B, class C, class D, class E, class F>
struct pointers<A, B, C, D, E, F> {
  A* a;
  B* b;
  C* c;
  D* d;
  E* e;
  F* f;
};
template <class A, class B, class C, class D, class E, class F, class G>
struct pointers<A, B, C, D, E, F, G> {
  A* a;
  B* b;
  C* c;
  D* d;
  E* e;
  F* f;
  G* g;
};
template <class A, class B, class C, class D, class E, class F, class G, class H>
struct pointers<A, B, C, D, E, F, G, H> {
  A* a;
  B* b;
  C* c;
  D* d;
  E* e;
  F* f;
  G* g;
  H* h;
};

// Cuts a buffer into up to eight typed arrays, each given by its alignment in bytes and then its
// count of elements. The last count may be left out.
template <class... T, class... Number>
__host__ __device__ __forceinline__ pointers<T...> slice(void* base,
                                                         Number... alignments_and_counts) {
  static_assert((sizeof...(Number) + 1) / 2 == sizeof...(T),
                "slice takes an alignment and a count for each type");
  using size_type = decltype(sizeof(0));
  const size_type numbers[] = {size_type(alignments_and_counts)..., 0};
  const size_type* next = numbers;
  byte* rest = static_cast<byte*>(base);
  const auto take = [&](size_type element_bytes) {
    byte* start = rest + (next[0] - reinterpret_cast<size_type>(rest) % next[0]) % next[0];
    rest = start + next[1] * element_bytes;
    next += 2;
    return start;
  };
  return {reinterpret_cast<T*>(take(sizeof(T)))...};
}

template <class... T, class... Number>
__host__ __device__ __forceinline__ pointers<T...> slice_into_pointers(
    void* base, Number... alignments_and_counts) {
  return slice<T...>(base, alignments_and_counts...);
}

}  // namespace shared_memory
}  // namespace soldx
#endif
