/* Calls a custom operator. A bundle is a host with no scratch memory, no lock and no registry. */
#ifndef WK_CALL_H
#define WK_CALL_H

#include "model_packed.h"
#include "model_program.h"

static void *wk_no_scratch(wk_packed_call *call, size_t size) { return (void)call, (void)size, NULL; }
static void wk_no_work(wk_packed_call *call) { (void)call; }
static wk_packed_function *wk_no_function(const char *name) { return (void)name, NULL; }
static void wk_no_drop(wk_packed_function *function) { (void)function; }
static int wk_no_removal(const char *name) { return (void)name, 0; }
static int wk_no_names(void (*visit)(const char *, void *), void *context) { return (void)visit, (void)context, 0; }

static int wk_no_registration(wk_packed_call *call, const char *name, wk_packed_entry entry,
                              void *context, int override_existing) {
    (void)name, (void)entry, (void)context, (void)override_existing;
    return wk_fail(call, WK_PACKED_ERROR, "a compiled model has no registry");
}

static int wk_no_call(wk_packed_call *call, const wk_packed_function *function,
                      const wk_packed_value *args, int32_t count, wk_packed_call *inner) {
    (void)call, (void)function, (void)args, (void)count;
    return wk_fail(inner, WK_PACKED_ERROR, "a compiled model has no registry");
}

/* Without `entry`, the host's hook runs it. `message` has WK_PACKED_MESSAGE_SIZE bytes. */
static wk_status wk_call_operator(wk_run *run, const char *name, wk_packed_entry entry,
                                  const wk_packed_value *args, int32_t count, char *message) {
    static const wk_packed_host host = {
        wk_no_scratch,      wk_no_work,    wk_no_work,  wk_no_function, wk_no_drop,
        wk_no_registration, wk_no_removal, wk_no_names, wk_no_call,     wk_no_work};
    wk_packed_call call;
    int status;
    memset(&call, 0, sizeof call);
    call.host = &host;
    call.args = args;
    call.count = count;
    if (entry) status = entry(&call);
    else if (run->hooks.call) status = run->hooks.call(run->hooks.user, name, &call);
    else status = wk_fail(&call, WK_PACKED_ERROR, "it needs the host's call hook");
    if (call.release) call.release(call.owner);
    if (status == WK_PACKED_OK) return WK_OK;
    memcpy(message, call.message, sizeof call.message);
    wk_fail(&call, status, name);
    wk_message_text(&call, " failed: ");
    wk_message_text(&call, message);
    memcpy(message, call.message, sizeof call.message);
    return wk_stop(run, WK_OPERATOR_FAILED, message);
}

#endif
