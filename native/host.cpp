// Runs packed functions, and serves them through the host table.
#include <algorithm>
#include <utility>

#include "registry.h"

struct wk_packed_function {
    wavekiln::SharedCallee callee;
};

namespace wavekiln {
namespace {

// Stops endless recursion through the registry before the stack ends.
constexpr int max_call_depth = 200;

void start_call(wk_packed_call &call);

void *scratch(wk_packed_call *call, size_t size) { return Frame::of(call).arena.try_allocate(size); }

void release_gil(wk_packed_call *call) {
    if (PyGILState_Check()) Frame::of(call).suspended = PyEval_SaveThread();
}

void retake_gil(wk_packed_call *call) {
    if (PyThreadState *thread = std::exchange(Frame::of(call).suspended, nullptr))
        park_at_shutdown([&] { PyEval_RestoreThread(thread); });
}

wk_packed_function *get_function(const char *name) {
    SharedCallee callee = name ? registry::find(name) : nullptr;
    return callee ? new (std::nothrow) wk_packed_function{std::move(callee)} : nullptr;
}

void drop_function(wk_packed_function *function) { delete function; }

int register_function(wk_packed_call *call, const char *name, wk_packed_entry entry, void *context,
                      int override_existing) try {
    if (!name || !entry) return wk_fail(call, WK_PACKED_VALUE_ERROR, "expected a name and a function");
    registry::add(name, make_callee(entry, context, Frame::of(call).running->code), override_existing);
    return WK_PACKED_OK;
} catch (const std::invalid_argument &error) {
    return wk_fail(call, WK_PACKED_VALUE_ERROR, error.what());
} catch (const std::bad_alloc &) {
    return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
}

int remove_function(const char *name) { return name && registry::remove(name); }

int list_functions(void (*visit)(const char *, void *), void *context) try {
    for (const std::string &name : registry::names()) visit(name.c_str(), context);
    return WK_PACKED_OK;
} catch (const std::bad_alloc &) {
    return WK_PACKED_MEMORY_ERROR;
}

// The caller numbers only the arguments that it passed.
void hide_bound_arguments(const Callee &callee, wk_packed_value &result) {
    if (result.kind != WK_KIND_ARGUMENT || result.as.integer < 0) return;
    if (result.as.integer < callee.bound_count) result = callee.bound_values[result.as.integer];
    else result.as.integer -= callee.bound_count;
}

int call_function(wk_packed_call *call, const wk_packed_function *function,
                  const wk_packed_value *args, int32_t count, wk_packed_call *inner) try {
    start_call(*inner);
    const Frame &outer = Frame::of(call);
    if (!function) return wk_fail(inner, WK_PACKED_VALUE_ERROR, "the function is not registered");
    if (count < 0) return wk_fail(inner, WK_PACKED_VALUE_ERROR, "the count of arguments is negative");
    if (outer.depth == max_call_depth)
        return wk_fail(inner, WK_PACKED_ERROR, "packed calls are nested too deeply");

    Frame *frame = new Frame(outer.root, outer.depth + 1);
    inner->frame = frame;
    frame->keep_alive = function->callee;
    const Callee &callee = *frame->keep_alive;
    wk_packed_value *values = frame->reserve_arguments(callee, count);
    std::copy_n(args, count, values + callee.bound_count);
    const int status = frame->run(callee, values, callee.bound_count + count, *inner);
    hide_bound_arguments(callee, inner->result);
    return status;
} catch (const std::bad_alloc &) {
    return wk_fail(inner, WK_PACKED_MEMORY_ERROR, "out of memory");
}

void finish(wk_packed_call *inner) {
    if (auto release = std::exchange(inner->release, nullptr)) release(inner->owner);
    delete static_cast<Frame *>(std::exchange(inner->frame, nullptr));
}

constexpr wk_packed_host host = {
    scratch,           release_gil,     retake_gil,     get_function,  drop_function,
    register_function, remove_function, list_functions, call_function, finish,
};

// Field by field, to spare each call the clearing of the whole message.
void start_call(wk_packed_call &call) {
    call.host = &host;
    call.frame = call.context = call.owner = nullptr;
    call.args = nullptr;
    call.count = 0;
    call.result = wk_pack_null();
    call.release = nullptr;
    call.message[0] = 0;
}

}  // namespace

SharedCallee make_callee(wk_packed_entry entry, void *context, std::shared_ptr<void> code) {
    auto callee = std::make_shared<Callee>();
    callee->entry = entry;
    callee->context = context;
    callee->code = std::move(code);
    return callee;
}

wk_packed_value *Frame::reserve_arguments(const Callee &callee, size_t count) {
    auto *values = arena.allocate<wk_packed_value>(callee.bound_count + count);
    std::copy_n(callee.bound_values, callee.bound_count, values);
    return values;
}

int Frame::run(const Callee &callee, const wk_packed_value *args, int32_t count, wk_packed_call &call) {
    running = &callee;
    start_call(call);
    call.frame = this;
    call.context = callee.context;
    call.args = args;
    call.count = count;
    const int status = callee.entry(&call);
    retake_gil(&call);
    return status;
}

}  // namespace wavekiln
