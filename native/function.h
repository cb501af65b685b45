// The Python type `Function`. It uses the C API directly, so that a call is one vectorcall.
#pragma once

#include "callee.h"

namespace wavekiln {

nb::object create_function_type();

nb::object make_function(SharedCallee callee);

// An object whose end releases an owned result.
nb::object adopt_result(const wk_packed_call &call, const Callee &callee);

// What a `Function` calls, or any other callable wrapped as a packed function.
SharedCallee callee_of(nb::handle callable);

}  // namespace wavekiln
