/* host FORMAT LIBRARY RATE INPUTS OUTPUTS MODES FRAME:NUMBER:VALUE...
 *
 * Plays the planar in.f32 into out.f32, in blocks of many sizes, and saves the state. The modes are
 * `p` for in place, `l` to load the state first, `r` to play once before a reset, `s` to allow no
 * system call from the first frame on, and `x` to make one all the same. */
#define _GNU_SOURCE
#include "workstation.h"

enum { MOST_FRAMES = 1 << 17 };
static float sound[2 * MOST_FRAMES], in[2 * MOST_FRAMES], out[2 * MOST_FRAMES];
static FILE *state;
static volatile int is_playing;

#ifdef _WIN32
#include <windows.h>

void *symbol(const char *path, const char *name) { return (void *)GetProcAddress(LoadLibraryA(path), name); }
static void forbid_system_calls(int file, int is_careless) { (void)file, (void)is_careless, abort(); }

#else
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

void *symbol(const char *path, const char *name) { return dlsym(dlopen(path, RTLD_NOW), name); }

/* But for writing the result, and ending. */
static void forbid_system_calls(int file, int is_careless) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)file, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) exit(77);
    if (is_careless) prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);
}

#ifndef __SANITIZE_ADDRESS__
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), __libc_free(void *);
void *malloc(size_t size) { return is_playing ? abort(), NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return is_playing ? abort(), NULL : __libc_calloc(count, size); }
void free(void *memory) { is_playing ? abort() : __libc_free(memory); }
#endif
#endif

int32_t read_state(void *data, size_t size) { return (int32_t)fread(data, 1, size < 3 ? size : 3, state); }
int32_t write_state(const void *data, size_t size) { return (int32_t)fwrite(data, 1, size < 3 ? size : 3, state); }

static void play(const format *plugin, float *results, uint32_t frames, const event *events, const event *end) {
    static const uint32_t blocks[] = {0, 1, 1, 7, 64, 255, 256, 257, 0, 2, 3000};
    memcpy(in, sound, sizeof in);
    for (uint32_t first = 0, turn = 0, block; first < frames; first += block, turn++) {
        float *sources[] = {in + first, in + frames + first}, *sinks[] = {results + first, results + frames + first};
        event own[MOST_EVENTS];
        size_t count = 0;
        block = blocks[turn % (sizeof blocks / sizeof *blocks)];
        if (block > frames - first) block = frames - first;
        for (; events < end && events->frame < first + block; events++) own[count] = *events, own[count++].frame -= first;
        plugin->play(sources, sinks, block, own, count);
    }
}

int main(int count, char **words) {
    const format *plugin = !strcmp(words[1], "clap") ? &CLAP : !strcmp(words[1], "vst3") ? &VST3 : &LV2;
    const uint32_t inputs = (uint32_t)atoi(words[4]), outputs = (uint32_t)atoi(words[5]);
    const char *modes = words[6];
    float *results = strchr(modes, 'p') ? in : out;
    event events[MOST_EVENTS], *end = events;
    FILE *source = fopen("in.f32", "rb"), *sink = fopen("out.f32", "wb");
    const uint32_t frames = (uint32_t)fread(sound, sizeof(float), 2 * MOST_FRAMES, source) / inputs;
    for (int i = 7; i < count; i++, end++) CHECK(sscanf(words[i], "%u:%u:%lf", &end->frame, &end->number, &end->value) == 3);
    setvbuf(sink, NULL, _IONBF, 0);
    plugin->open(words[2], atof(words[3]), inputs, outputs);
    if (strchr(modes, 'l')) {
        state = fopen("state", "rb");
        printf("loaded\t%d\n", plugin->load());
        fclose(state);
    }
    fflush(stdout);
    if (strchr(modes, 's')) forbid_system_calls(fileno(sink), !!strchr(modes, 'x'));
    is_playing = 1;
    play(plugin, results, frames, events, end);
    if (strchr(modes, 'r')) plugin->reset(), play(plugin, results, frames, end, end);
    is_playing = 0;
    fwrite(results, sizeof(float) * outputs, frames, sink);
    if (strchr(modes, 's')) _Exit(0);
    state = fopen("state", "wb");
    plugin->save();
    plugin->close();
    return fclose(source) || fclose(sink) || fclose(state);
}
