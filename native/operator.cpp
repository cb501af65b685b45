// The two ways into an operator: from Python, with keywords and traced values, and as a packed function.
#include "operator.h"

#include <algorithm>

#include "arrays.h"
#include "strided.h"
#include "values.h"

namespace wavekiln {
namespace {

constexpr size_t max_parameters = Walk::max_operands;

nb::object run_operator(Operator &op, const wk_packed_value *args, Arena &arena) {
    const Kernel &kernel = find_kernel(op, args);
    return op.is_elementwise ? run_elementwise(op, kernel, args, arena) : run_program(op, kernel, args, arena);
}

[[noreturn]] void fail_signature(const Operator &op, const std::string &problem) {
    const nb::object signature = nb::handle(op.definition).attr("__signature__");
    fail(PyExc_TypeError, "%s: expected the arguments %S, %s", op.name.c_str(), signature.ptr(), problem.c_str());
}

void check_count(const Operator &op, size_t count) {
    if (count > op.parameters.size()) fail_signature(op, "got " + std::to_string(count) + " arguments");
}

PyObject *default_of(const Operator &op, const Parameter &parameter) {
    if (!parameter.fallback) fail_signature(op, "but '" + parameter.name + "' is missing");
    return parameter.fallback;
}

size_t place_of_keyword(const Operator &op, PyObject *keyword) {
    for (size_t place = 0; place < op.parameters.size(); place++)
        if (op.parameters[place].key == keyword) return place;
    for (size_t place = 0; place < op.parameters.size(); place++)
        if (PyUnicode_Compare(op.parameters[place].key, keyword) == 0) return place;
    fail_signature(op, std::string("got the keyword ") + nb::repr(keyword).c_str());
}

bool is_plain(PyObject *object) {
    return object == Py_None || PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object);
}

bool holds_traced(const Operator &op, PyObject *object, int depth = 0) {
    if (is_plain(object) || is_array(object)) return false;
    if (PyTuple_Check(object) || PyList_Check(object)) {
        for (Py_ssize_t index = 0; depth < 2 && index < PySequence_Fast_GET_SIZE(object); index++)
            if (holds_traced(op, PySequence_Fast_GET_ITEM(object, index), depth + 1)) return true;
        return false;
    }
    for (nb::handle type : nb::borrow<nb::tuple>(op.traced_types))
        if (PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject *>(type.ptr()))) return true;
    return false;
}

// Unlike in other packed calls, a list is an array, and a NumPy scalar keeps its dtype.
wk_packed_value pack_operand(PyObject *object, Arena &arena) {
    const bool needs_no_conversion = is_plain(object) || is_array(object) || PyUnicode_Check(object);
    return pack(needs_no_conversion ? object : arena.hold(convert_to_array(object)), arena);
}

wk_packed_value pack_argument(Role role, PyObject *object, Arena &arena) {
    if (role == Role::out || is_plain(object)) return pack(object, arena);
    if (role == Role::sizes || role == Role::option) {
        if (is_array(object)) object = arena.hold(nb::handle(object).attr("tolist")());
        else if (PyType_Check(object)) object = arena.hold(imported("numpy", "dtype")(nb::handle(object)));
        return pack(object, arena);
    }
    if (role != Role::arrays) return pack_operand(object, arena);
    if (!PySequence_Check(object)) fail(PyExc_TypeError, "expected a sequence of arrays, got %s", Py_TYPE(object)->tp_name);
    PyObject *parts = arena.hold(checked(PySequence_Tuple(object)));
    const Py_ssize_t count = PyTuple_GET_SIZE(parts);
    auto *items = arena.allocate<wk_packed_value>(count);
    for (Py_ssize_t index = 0; index < count; index++) items[index] = pack_operand(PyTuple_GET_ITEM(parts, index), arena);
    auto *container = arena.allocate<wk_packed_container>();
    *container = {items, count, WK_CONTAINER_TUPLE};
    return wk_pack_container(container);
}

int status_of(const nb::python_error &error) {
    if (error.matches(PyExc_TypeError)) return WK_PACKED_TYPE_ERROR;
    if (error.matches(PyExc_ValueError)) return WK_PACKED_VALUE_ERROR;
    if (error.matches(PyExc_OverflowError)) return WK_PACKED_OVERFLOW_ERROR;
    if (error.matches(PyExc_MemoryError)) return WK_PACKED_MEMORY_ERROR;
    return WK_PACKED_CALLBACK_ERROR;
}

void release_array(void *array) {
    if (!Py_IsInitialized()) return;
    GilScope gil;
    Py_DECREF(static_cast<PyObject *>(array));
}

wk_packed_value call_packed(Operator &op, wk_packed_call &call) {
    Arena &arena = Frame::of(&call).arena;
    wk_packed_value args[max_parameters];
    const size_t count = call.count;
    check_count(op, count);
    for (size_t place = 0; place < op.parameters.size(); place++)
        args[place] = place < count ? call.args[place] : pack(default_of(op, op.parameters[place]), arena);
    nb::object result = run_operator(op, args, arena);
    if (!result) return wk_pack_argument(call.count - 1);
    const wk_packed_value packed = pack(result.ptr(), arena);
    call.release = release_array;
    call.owner = result.release().ptr();
    return packed;
}

int enter_operator(wk_packed_call *call) {
    GilScope gil;
    try {
        return wk_return(call, call_packed(*static_cast<Operator *>(call->context), *call));
    } catch (const nb::python_error &error) {
        Frame::of(call).root.exception = nb::borrow(error.value());
        const nb::object text = nb::steal(PyObject_Str(error.value().ptr()));
        const char *message = text ? PyUnicode_AsUTF8(text.ptr()) : nullptr;
        PyErr_Clear();
        return wk_fail(call, status_of(error), message ? message : "an operator failed");
    } catch (const std::bad_alloc &) {
        return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
    } catch (const std::exception &error) {
        return wk_fail(call, WK_PACKED_TYPE_ERROR, error.what());
    }
}

std::string shapes_in(const wk_packed_value &value) {
    const bool is_tensor = value.kind == WK_KIND_TENSOR;
    if (!is_tensor && value.kind != WK_KIND_CONTAINER)
        return value.kind == WK_KIND_INT ? std::to_string(value.as.integer) : wk_kind_name(value.kind);
    std::string text;
    for (int64_t index = 0; index < (is_tensor ? value.as.tensor->rank : value.as.container->count); index++) {
        if (index) text += ", ";
        text += is_tensor ? std::to_string(value.as.tensor->dims[index]) : shapes_in(value.as.container->items[index]);
    }
    return is_tensor ? "[" + text + "]" : "(" + text + ")";
}

}  // namespace

SharedCallee make_operator(nb::handle definition) {
    auto op = std::make_shared<Operator>();
    op->name = nb::str(definition.attr("__name__")).c_str();
    op->is_elementwise = nb::cast<bool>(definition.attr("is_elementwise"));
    op->definition = op->references.hold(nb::borrow(definition));
    op->traced_types = op->references.hold(nb::tuple(definition.attr("traced_types")));
    const nb::object defaults = definition.attr("defaults");
    for (auto [name, role] : nb::cast<nb::dict>(definition.attr("roles"))) {
        PyObject *key = op->references.hold(checked(PyUnicode_InternFromString(nb::str(name).c_str())));
        PyObject *fallback = PyMapping_HasKey(defaults.ptr(), key) ? op->references.hold(defaults[name]) : nullptr;
        op->parameters.push_back({nb::str(name).c_str(), static_cast<Role>(nb::cast<int>(role)), key, fallback});
    }
    if (op->parameters.empty() || op->parameters.size() > max_parameters)
        fail(PyExc_ValueError, "an operator takes 1 to %zu arguments", max_parameters);
    auto callee = std::make_shared<Callee>();
    callee->entry = enter_operator;
    callee->context = callee->op = op.get();
    callee->code = std::move(op);
    return callee;
}

nb::object call_operator(Operator &op, PyObject *const *objects, Py_ssize_t count, PyObject *keywords) {
    const size_t total = op.parameters.size();
    PyObject *given[max_parameters] = {};
    check_count(op, count);
    std::copy_n(objects, count, given);
    for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); index++) {
        const size_t place = place_of_keyword(op, PyTuple_GET_ITEM(keywords, index));
        if (given[place]) fail_signature(op, "got '" + op.parameters[place].name + "' twice");
        given[place] = objects[count + index];
    }
    bool is_traced = false;
    for (size_t place = 0; place < total; place++) {
        if (!given[place]) given[place] = default_of(op, op.parameters[place]);
        is_traced = is_traced || holds_traced(op, given[place]);
    }
    if (is_traced) {
        const nb::object trace = nb::handle(op.definition).attr("trace");
        PyObject *traced;
        park_at_shutdown([&] { traced = PyObject_Vectorcall(trace.ptr(), given, total, nullptr); });
        return checked(traced);
    }
    Arena arena;
    wk_packed_value args[max_parameters];
    for (size_t place = 0; place < total; place++) {
        const Parameter &parameter = op.parameters[place];
        try {
            args[place] = pack_argument(parameter.role, given[place], arena);
        } catch (const nb::python_error &error) {
            if (!error.matches(PyExc_TypeError)) throw;
            fail(PyExc_TypeError, "%s: '%s': %S", op.name.c_str(), parameter.name.c_str(), error.value().ptr());
        }
    }
    nb::object result = run_operator(op, args, arena);
    return result ? result : nb::borrow(given[total - 1]);
}

void fail_with_shapes(PyObject *type, const Operator &op, const wk_packed_value *args, const char *problem) {
    std::string given;
    for (size_t place = 0; place < op.parameters.size(); place++)
        if (args[place].kind != WK_KIND_NULL && op.parameters[place].role != Role::option)
            given += (given.empty() ? "" : ", ") + op.parameters[place].name + " is " + shapes_in(args[place]);
    fail(type, "%s: %s (%s)", op.name.c_str(), problem, given.c_str());
}

}  // namespace wavekiln
