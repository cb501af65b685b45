#include "library.h"

#include <dlfcn.h>

namespace wavekiln {
namespace {

nb::object toolchain_error() { return imported("wavekiln.errors", "ToolchainError"); }

}  // namespace

Library::Library(nb::handle path) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path.ptr(), &encoded)) throw nb::python_error();
    path_ = PyBytes_AS_STRING(nb::steal(encoded).ptr());
    // dlopen looks for a bare name in the system's folders.
    if (path_.find('/') == path_.npos) path_.insert(0, "./");
    void *handle = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        const std::string reason = dlerror();
        fail(toolchain_error().ptr(), "cannot load a library: %s", reason.c_str());
    }
    handle_.reset(handle, dlclose);
}

SharedCallee Library::function(const std::string &symbol) const {
    void *address = dlsym(handle_.get(), symbol.c_str());
    if (!address) fail(toolchain_error().ptr(), "%s has no function '%s'", path_.c_str(), symbol.c_str());
    return make_callee(reinterpret_cast<wk_packed_entry>(address), nullptr, handle_);
}

}  // namespace wavekiln
