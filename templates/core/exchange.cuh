// Exchanges two values in registers, with no branch.
#pragma once

struct ExchangeIf {
  bool is_wanted;
  template <class T>
  __device__ __forceinline__ void operator()(T& first, T& second) const {
    const T kept = is_wanted ? second : first;
    second = is_wanted ? first : second;
    first = kept;
  }
};
