// The options of the auxiliary routines. As in types.cuh, the guard never changes.
#ifndef SOLDX_AUXILIARY_OPTIONS
#define SOLDX_AUXILIARY_OPTIONS
namespace soldx {

enum class direct { forward, backward };
enum class storev { column_wise, row_wise };
enum class pivot { variable, top, bottom };

}  // namespace soldx
#endif
