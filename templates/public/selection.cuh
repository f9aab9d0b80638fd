// The options that select and order eigenvalues. As in types.cuh, the guard never changes.
#ifndef SOLDX_SELECTION_OPTIONS
#define SOLDX_SELECTION_OPTIONS
namespace soldx {

enum class range { all, value, index };
enum class order { entire, blocks };

}  // namespace soldx
#endif
