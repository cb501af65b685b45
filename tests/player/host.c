/* Hosts the player: `host "play"|"real time"|"no memory" FILE...`. With -DFUZZER it is the subject
 * of libFuzzer. */
#define _DEFAULT_SOURCE

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "amps.h"

enum { FRAMES = 150, MOST_CHANNELS = 4 };

static void play(amps_t *capture) {
    static float in[FRAMES * MOST_CHANNELS], out[FRAMES * MOST_CHANNELS];
    for (int i = 0; i < FRAMES * MOST_CHANNELS; i++) in[i] = (float)(i % 7) / 7;
    for (size_t frames = 1; frames <= FRAMES; frames += 70) amps_process(capture, in, out, frames);
    amps_reset(capture);
    amps_process(capture, in, out, FRAMES);
}

int LLVMFuzzerTestOneInput(const unsigned char *file, size_t size) {
    const amps_options_t options = {(double)(size % 3) / 2, MOST_CHANNELS, NULL};
    amps_problem_t problem;
    amps_t *capture;
    const wk_status status = amps_open_with(&capture, file, size, &options, &problem);
    if ((status == WK_OK) != (capture != NULL) || (status == WK_OK) != !problem.text[0]) abort();
    for (const char *letter = problem.text; *letter; letter++)
        if (*letter < ' ' || *letter > '~') abort();
    if (capture) play(capture);
    amps_close(capture);
    return 0;
}

#ifndef FUZZER

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The linker sends the player's allocations through these. */
static long allocations, live, failing = -1;

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t), __real_free(void *);
void *__wrap_malloc(size_t size) { return allocations++ == failing ? NULL : (live++, __real_malloc(size)); }
void *__wrap_calloc(size_t n, size_t size) { return allocations++ == failing ? NULL : (live++, __real_calloc(n, size)); }
void *__wrap_realloc(void *old, size_t size) { return allocations++ == failing ? NULL : (live += !old, __real_realloc(old, size)); }
void __wrap_free(void *old) { live -= old != NULL, __real_free(old); }

static int play_in_real_time(const unsigned char *file, size_t size) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    amps_t *capture;
    if (amps_open(&capture, file, size) != WK_OK) return 1;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 77;
    allocations = 0;
    play(capture);
    return (int)syscall(SYS_exit_group, allocations != 0);
}

/* Fails each allocation in turn. */
static int open_without_memory(const unsigned char *file, size_t size) {
    amps_t *capture;
    wk_status status;
    for (failing = 0; allocations = 0, (status = amps_open(&capture, file, size)) != WK_OK; failing++)
        if (status != WK_OUT_OF_MEMORY || capture || live) return 1;
    amps_close(capture);
    return live || allocations > failing;
}

int main(int count, char **words) {
    static unsigned char content[1 << 22];
    for (int i = 2; i < count; i++) {
        FILE *file = fopen(words[i], "rb");
        const size_t size = fread(content, 1, sizeof content, file);
        unsigned char *exact; /* The sanitizer then sees a read past its end. */
        fclose(file);
        if (!strcmp(words[1], "real time")) return play_in_real_time(content, size);
        if (!strcmp(words[1], "no memory")) return open_without_memory(content, size);
        exact = memcpy(malloc(size), content, size);
        LLVMFuzzerTestOneInput(exact, size);
        free(exact);
    }
    return live != 0;
}

#endif
