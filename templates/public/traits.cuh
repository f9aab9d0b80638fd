// The traits that cuSolverDx has as free templates. See public/types.cuh for the rule on guards.
#ifndef SOLDX_TRAITS
#define SOLDX_TRAITS
namespace soldx {

// cuSolverDx's routines. Every other one is `other`.
enum class function {
  potrf,
  potrs,
  posv,
  getrf_no_pivot,
  getrf_partial_pivot,
  getrs_no_pivot,
  getrs_partial_pivot,
  gesv_no_pivot,
  gesv_partial_pivot,
  gtsv_no_pivot,
  modified_lu,
  trsm,
  geqrf,
  gelqf,
  ungqr,
  unglq,
  unmqr,
  unmlq,
  gels,
  htev,
  heev,
  hegst,
  hegv,
  bdsvd,
  gesvd,
  other
};

inline constexpr transpose non_trans = transpose::non_transposed;
inline constexpr transpose trans = transpose::transposed;
inline constexpr transpose conj_trans = transpose::conj_transposed;

namespace detail {
struct Sizes {
  unsigned m, n, k;
};
template <class T>
struct Slots {
  T a, b, c;
};
template <class S, class = void>
inline constexpr bool has_execution = false;
template <class S>
inline constexpr bool has_execution<S, decltype(void(S::is_block_execution))> = true;
template <class S, class = void>
inline constexpr int eig_type_or_default = 1;
template <class S>
inline constexpr int eig_type_or_default<S, decltype(void(S::eig_type))> = S::eig_type;
}  // namespace detail

// Defines both name<S>::value and name_v<S>.
#define SOLDX_TRAIT(name, ...)                 \
  template <class S>                           \
  struct name {                                \
    static constexpr auto value = __VA_ARGS__; \
  };                                           \
  template <class S>                           \
  inline constexpr auto name##_v = name<S>::value

SOLDX_TRAIT(type_of, S::type);
SOLDX_TRAIT(function_of, S::function);
SOLDX_TRAIT(sm_of, unsigned(S::sm));
SOLDX_TRAIT(block_dim_of, S::block_dim);
SOLDX_TRAIT(transpose_mode_of, S::transpose);
SOLDX_TRAIT(fill_mode_of, S::fill_mode);
SOLDX_TRAIT(side_of, S::side);
SOLDX_TRAIT(diag_of, S::diag);
SOLDX_TRAIT(eig_type_of, detail::eig_type_or_default<S>);
SOLDX_TRAIT(is_block, S::is_block_execution);
// Only a complete execution has a struct.
SOLDX_TRAIT(is_solver, detail::has_execution<S>);
SOLDX_TRAIT(is_solver_execution, detail::has_execution<S>);
SOLDX_TRAIT(is_complete_solver, detail::has_execution<S>);
SOLDX_TRAIT(is_complete_solver_execution, detail::has_execution<S>);
#undef SOLDX_TRAIT

template <class S>
struct size_of {
  static constexpr unsigned m = S::m_size, n = S::n_size, k = S::k_size;
  static constexpr detail::Sizes value{m, n, k};
};
template <class S>
inline constexpr auto size_of_v = size_of<S>::value;
template <class S>
inline constexpr unsigned size_of_v_m = size_of<S>::m;
template <class S>
inline constexpr unsigned size_of_v_n = size_of<S>::n;
template <class S>
inline constexpr unsigned size_of_v_k = size_of<S>::k;

template <class S>
struct precision_of {
  using a_type = typename S::a_precision;
  using b_type = typename S::b_precision;
  using x_type = typename S::x_precision;
};
template <class S>
using precision_of_a_t = typename precision_of<S>::a_type;
template <class S>
using precision_of_b_t = typename precision_of<S>::b_type;
template <class S>
using precision_of_x_t = typename precision_of<S>::x_type;

template <class S>
struct arrangement_of {
  static constexpr arrangement a = S::a_arrangement, b = S::b_arrangement, c = S::c_arrangement;
  static constexpr detail::Slots<arrangement> value{a, b, c};
};
template <class S>
inline constexpr auto arrangement_of_v = arrangement_of<S>::value;
template <class S>
inline constexpr arrangement arrangement_of_v_a = arrangement_of<S>::a;
template <class S>
inline constexpr arrangement arrangement_of_v_b = arrangement_of<S>::b;
template <class S>
inline constexpr arrangement arrangement_of_v_c = arrangement_of<S>::c;

template <class S>
struct leading_dimension_of {
  static constexpr unsigned a = S::lda, b = S::ldb, c = S::ldc;
  static constexpr detail::Slots<unsigned> value{a, b, c};
};
template <class S>
inline constexpr auto leading_dimension_of_v = leading_dimension_of<S>::value;
template <class S>
inline constexpr unsigned leading_dimension_of_v_a = leading_dimension_of<S>::a;
template <class S>
inline constexpr unsigned leading_dimension_of_v_b = leading_dimension_of<S>::b;
template <class S>
inline constexpr unsigned leading_dimension_of_v_c = leading_dimension_of<S>::c;

// Whether this very struct can run on an architecture, such as 800.
template <class S, unsigned Architecture>
struct is_supported {
  static constexpr bool value = S::is_made_for(Architecture) && S::fits_in(Architecture);
};
template <class S, unsigned Architecture>
inline constexpr bool is_supported_v = is_supported<S, Architecture>::value;

}  // namespace soldx
#endif
