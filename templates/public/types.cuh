// Public types. A guard here never changes, so texts from different releases share the first
// definition that a build meets: add new names under new guards.
#ifndef SOLDX_TYPES
#define SOLDX_TYPES
namespace soldx {

enum class type { real, complex };
enum class arrangement { col_major, row_major };
enum class transpose { non_transposed, transposed, conj_transposed };
enum class fill_mode { lower, upper };
enum class side { left, right };
enum class diag { non_unit, unit };
enum class job { no_vectors, all_vectors, some_vectors, multiply_vectors, overwrite_vectors };

inline constexpr arrangement col_major = arrangement::col_major;
inline constexpr arrangement row_major = arrangement::row_major;

using byte = unsigned char;

template <class R>
struct alignas(2 * sizeof(R)) complex {
  using value_type = R;
  R x, y;

  complex() = default;
  __host__ __device__ constexpr complex(R re, R im = 0) : x(re), y(im) {}
  __host__ __device__ constexpr R real() const { return x; }
  __host__ __device__ constexpr R imag() const { return y; }

  friend __host__ __device__ constexpr complex conj(complex a) { return {a.x, -a.y}; }
  friend __host__ __device__ constexpr complex operator-(complex a) { return {-a.x, -a.y}; }
  friend __host__ __device__ constexpr complex operator+(complex a, complex b) {
    return {a.x + b.x, a.y + b.y};
  }
  friend __host__ __device__ constexpr complex operator-(complex a, complex b) {
    return {a.x - b.x, a.y - b.y};
  }
  friend __host__ __device__ constexpr complex operator*(complex a, complex b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
  }
  friend __host__ __device__ constexpr bool operator==(complex a, complex b) {
    return a.x == b.x && a.y == b.y;
  }
  friend __host__ __device__ constexpr bool operator!=(complex a, complex b) { return !(a == b); }
  __host__ __device__ constexpr complex& operator+=(complex b) { return *this = *this + b; }
  __host__ __device__ constexpr complex& operator-=(complex b) { return *this = *this - b; }
  __host__ __device__ constexpr complex& operator*=(complex b) { return *this = *this * b; }
};

// cuFloatComplex and cuDoubleComplex are float2 and double2.
template <class T>
struct convert_to_cuda_type {
  using type = T;
};
template <>
struct convert_to_cuda_type<complex<float>> {
  using type = float2;
};
template <>
struct convert_to_cuda_type<complex<double>> {
  using type = double2;
};

}  // namespace soldx

// Leaves a kernel that is being compiled for an architecture that Solver was not made for.
#ifdef __CUDA_ARCH__
#define SOLDX_SKIP_IF_NOT_APPLICABLE_SM(Solver) \
  if constexpr (!Solver::is_made_for(__CUDA_ARCH__)) return
#else
#define SOLDX_SKIP_IF_NOT_APPLICABLE_SM(Solver) static_cast<void>(0)
#endif
#endif
