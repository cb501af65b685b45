// The module wavekiln.runtime._bridge.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "exporter.h"
#include "function.h"
#include "library.h"
#include "operator.h"
#include "registry.h"

using namespace nb::literals;
using namespace wavekiln;

NB_MODULE(_bridge, module) {
    import_numpy();
    // Registered functions, and whatever they hold, outlive the interpreter by design.
    nb::set_leak_warnings(false);

    module.attr("Function") = create_function_type();
    module.attr("BufferExporter") = create_exporter_type();

    nb::class_<Library>(module, "Library")
        .def(nb::init<nb::handle>(), "path"_a)
        .def("function", [](const Library &self, const std::string &symbol) {
            return make_function(self.function(symbol));
        }, "symbol"_a);

    using Device = wk_packed_device;
    nb::class_<Device>(module, "Device")
        .def(nb::init<int32_t, int32_t>(), "type"_a, "index"_a = 0)
        .def_ro("type", &Device::type)
        .def_ro("index", &Device::index)
        .def("__eq__", [](const Device &self, const Device &other) {
            return self.type == other.type && self.index == other.index;
        }, nb::is_operator())
        .def("__hash__", [](const Device &self) { return int64_t{self.type} * 65537 + self.index; })
        .def("__repr__", [](const Device &self) {
            return nb::str("Device({}, {})").format(self.type, self.index);
        });

    module.def("make_operator", [](nb::handle definition) {
        return make_function(make_operator(definition));
    }, "definition"_a);
    module.def("get_function", [](const std::string &name) -> nb::object {
        SharedCallee callee = registry::find(name);
        return callee ? make_function(std::move(callee)) : nb::none();
    }, "name"_a);
    module.def("register_function", [](const std::string &name, nb::handle function, bool override) {
        registry::add(name, callee_of(function), override);
    }, "name"_a, "function"_a.none(), "override"_a);
    module.def("remove_function", [](const std::string &name) { return registry::remove(name); }, "name"_a);
    module.def("function_names", registry::names);
}
