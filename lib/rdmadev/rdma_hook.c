/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * free() reaches munmap() by a direct call, so only a jump written into the C library sees it.
 * UCX, Open MPI and libfabric write theirs to the same places, and end in syscall(). So do ours,
 * and the filter sits in syscall() alone: it does not matter who came first.
 */

#include "rdma_hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <rte_common.h>
#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_DISCARD_TRANSLATIONS(addr, length)
#endif

#define ACTION_HAS_RESTORER 0x04000000ul
/* The C library keeps this signal and the next for its threads. */
#define FIRST_RESERVED_SIGNAL 32
#define STUB_SEARCH_STEP (1l << 20)

/* A jump of one instruction does not reach far, so it leads to one of these. */
struct stub {
	uint64_t code; /* Jumps to `target`. */
	void *target;
};

#if defined(RTE_ARCH_X86_64)

#define STUB_CODE UINT64_C(0xcccc0000000225ff) /* jmp *2(%rip) */
#define LANDING_PAD 0xfa1e0ff3		       /* endbr64 */
#define JUMP_REACH (1l << 30)
#define JUMP_OPCODE 0xe9
#define JUMP_LEN 5

static uint64_t
with_jump(uint64_t code, long distance)
{
	return code >> JUMP_LEN * 8 << JUMP_LEN * 8 |
	       (uint64_t)(uint32_t)(distance - JUMP_LEN) << 8 | JUMP_OPCODE;
}

/* @return 0 if the code is no such jump. */
static long
jump_distance(uint64_t code)
{
	return (uint8_t)code == JUMP_OPCODE ? (long)(int32_t)(code >> 8) + JUMP_LEN : 0;
}

/* A breakpoint, an indirect jump, or the movabs that leads to one. */
static bool
starts_far_hook(uint64_t code)
{
	return (uint8_t)code == 0xcc || (uint16_t)code == 0x25ff || (code & 0xf8fe) == 0xb848;
}

RDMA_IN_HOOK long
rdma_hook_bypass(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#elif defined(RTE_ARCH_ARM64)

#define STUB_CODE UINT64_C(0xd61f020058000050) /* ldr x16, .+8; br x16 */
#define LANDING_PAD 0xd503245f		       /* bti c */
#define JUMP_REACH (120l << 20)
#define JUMP_OPCODE 0x14000000
#define JUMP_OFFSET_MASK 0x03ffffff

static uint64_t
with_jump(uint64_t code, long distance)
{
	return code >> 32 << 32 | JUMP_OPCODE | (distance / 4 & JUMP_OFFSET_MASK);
}

static long
jump_distance(uint64_t code)
{
	return ((uint32_t)code & ~JUMP_OFFSET_MASK) == JUMP_OPCODE ? (int32_t)(code << 6) / 16 : 0;
}

/* A breakpoint, or the move to x15 or x16 that leads to an indirect jump. */
static bool
starts_far_hook(uint64_t code)
{
	return (code & 0xffe0001f) == 0xd4200000 || (code & 0xdf80001f) == 0xd280000f ||
	       (code & 0xdf80001f) == 0xd2800010;
}

RDMA_IN_HOOK long
rdma_hook_bypass(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}

#else
#error "The hooks are written for x86-64 and arm64"
#endif

/* The program's C library, which under rdmadev-run is not the one that we are linked with. */
static struct {
	rdma_syscall_t syscall;
	int *(*errno_location)(void);
	uintptr_t *current_break;
	void (*restorer)(void); /* What its signal handlers return to, if not the kernel's own. */
} libc;

static rdma_syscall_t earlier_filter;

static RDMA_IN_HOOK long
fail(int error)
{
	*libc.errno_location() = error;
	return -1;
}

RDMA_IN_HOOK long
rdma_hook_pass(long number, long a, long b, long c, long d, long e, long f)
{
	long ret;

	if (earlier_filter != NULL)
		return earlier_filter(number, a, b, c, d, e, f);
	ret = rdma_hook_bypass(number, a, b, c, d, e, f);
	if (ret >= 0 || ret < -4095)
		return ret;
	if (libc.errno_location == NULL)
		return -1;
	return fail(-ret);
}

#define ROUTE(name)                                                                           \
	static RDMA_IN_HOOK long route_##name(long a, long b, long c, long d, long e, long f) \
	{                                                                                     \
		return libc.syscall(SYS_##name, a, b, c, d, e, f);                            \
	}

ROUTE(mmap)
ROUTE(munmap)
ROUTE(madvise)
ROUTE(mprotect)
ROUTE(shmat)
ROUTE(shmdt)

static RDMA_IN_HOOK long
route_mremap(long old, long old_length, long length, int flags, long target)
{
	/* Callers pass a target only with a flag that uses it. */
	return libc.syscall(SYS_mremap, old, old_length, length, flags,
			    flags & ~MREMAP_MAYMOVE ? target : 0, 0);
}

static RDMA_IN_HOOK long
route_pkey_mprotect(long addr, long length, int rights, int key)
{
	return libc.syscall(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, addr, length, rights, key,
			    0, 0);
}

static RDMA_IN_HOOK long
route_brk(uintptr_t wanted)
{
	*libc.current_break = libc.syscall(SYS_brk, wanted, 0, 0, 0, 0, 0);
	return *libc.current_break < wanted ? fail(ENOMEM) : 0;
}

static RDMA_IN_HOOK long
route_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct rdma_kernel_action given, had;

	if (number == FIRST_RESERVED_SIGNAL || number == FIRST_RESERVED_SIGNAL + 1)
		return fail(EINVAL);
	if (action != NULL) {
		given.handler = action->sa_sigaction;
		given.flags = (unsigned int)action->sa_flags & ~ACTION_HAS_RESTORER;
		given.flags |= libc.restorer != NULL ? ACTION_HAS_RESTORER : 0;
		given.restorer = libc.restorer;
		given.mask = action->sa_mask.__val[0];
	}
	if (libc.syscall(SYS_rt_sigaction, number, action != NULL ? (long)&given : 0, (long)&had,
			 sizeof(had.mask), 0, 0) < 0)
		return -1;
	if (old != NULL) {
		old->sa_sigaction = had.handler;
		old->sa_flags = had.flags;
		old->sa_restorer = had.restorer;
		old->sa_mask.__val[0] = had.mask;
	}
	return 0;
}

/* sigprocmask() and siglongjmp() end here too. It returns the error, and leaves errno alone. */
static RDMA_IN_HOOK long
route_pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	const uint64_t reserved = UINT64_C(3) << (FIRST_RESERVED_SIGNAL - 1);
	uint64_t mask = set != NULL ? set->__val[0] & ~reserved : 0;
	int *error = libc.errno_location(), before = *error, ret = 0;

	if (libc.syscall(SYS_rt_sigprocmask, how, set != NULL ? (long)&mask : 0, (long)old,
			 sizeof(mask), 0, 0) < 0)
		ret = *error;
	*error = before;
	return ret;
}

enum {
	HOOK_SYSCALL,
	HOOK_BRK,
	HOOK_SIGACTION
};

static struct hook {
	const char *name;
	void *target;
	uint8_t *entry;
} hooks[] = {
	[HOOK_SYSCALL] = {.name = "syscall"},
	[HOOK_BRK] = {.name = "brk", .target = route_brk},
	[HOOK_SIGACTION] = {.name = "sigaction", .target = route_sigaction},
	{.name = "pthread_sigmask", .target = route_pthread_sigmask},
	{.name = "mmap", .target = route_mmap},
	{.name = "munmap", .target = route_munmap},
	{.name = "mremap", .target = route_mremap},
	{.name = "madvise", .target = route_madvise},
	{.name = "mprotect", .target = route_mprotect},
	{.name = "pkey_mprotect", .target = route_pkey_mprotect},
	{.name = "shmat", .target = route_shmat},
	{.name = "shmdt", .target = route_shmdt},
};

static const struct stub *stubs; /* One for each hook. */
static uint64_t known_brk_code;

void *
rdma_program_symbol(const char *library, const char *name)
{
	/* The handle stays open, since the symbol stays in use. */
	void *handle = dlmopen(LM_ID_BASE, library, RTLD_LAZY | RTLD_NOLOAD);

	return handle != NULL ? dlsym(handle, name) : NULL;
}

static uint64_t
code_at(const uint8_t *at)
{
	return *(const volatile unaligned_uint64_t *)at;
}

static uint8_t *
site_of(const struct hook *hook)
{
	return hook->entry + ((uint32_t)code_at(hook->entry) == LANDING_PAD ? sizeof(uint32_t) : 0);
}

static bool
is_hooked(const struct hook *hook)
{
	uint64_t code = code_at(site_of(hook));

	return jump_distance(code) != 0 || starts_far_hook(code);
}

static int
protect(const void *addr, size_t length, int rights)
{
	uintptr_t page = RTE_ALIGN_FLOOR((uintptr_t)addr, (uintptr_t)getpagesize());

	return rdma_hook_bypass(SYS_mprotect, page, (uintptr_t)addr + length - page, rights, 0, 0,
				0);
}

/* Other threads may be running this code, so it stays executable and changes by one store. */
static RDMA_IN_HOOK int
write_jump(const struct hook *hook)
{
	uint8_t *site = site_of(hook);
	uint64_t code = with_jump(code_at(site), (intptr_t)&stubs[hook - hooks] - (intptr_t)site);
	int ret = protect(site, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC);

	if (ret < 0)
		return ret;
	*(volatile unaligned_uint64_t *)site = code;
	__builtin___clear_cache((char *)site, (char *)site + sizeof(code));
	VALGRIND_DISCARD_TRANSLATIONS(site, sizeof(code));
	return protect(site, sizeof(code), PROT_READ | PROT_EXEC);
}

static struct stub *
map_near(uintptr_t code, size_t length)
{
	for (long i = 2; i / 2 * STUB_SEARCH_STEP < JUMP_REACH; i++) {
		long wanted = RTE_ALIGN_FLOOR(code, STUB_SEARCH_STEP) +
			      (i % 2 ? 1 : -1) * (i / 2) * STUB_SEARCH_STEP;
		long got = rdma_hook_bypass(SYS_mmap, wanted, length, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (got < 0)
			break;
		if (got > (long)code - JUMP_REACH && got < (long)code + JUMP_REACH)
			return (struct stub *)got;
		rdma_hook_bypass(SYS_munmap, got, length, 0, 0, 0, 0);
	}
	return NULL;
}

static int
make_stubs(void)
{
	const size_t length = RTE_DIM(hooks) * sizeof(struct stub);
	struct stub *made = map_near((uintptr_t)libc.syscall, length);

	if (made == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < RTE_DIM(hooks); i++)
		made[i] = (struct stub){STUB_CODE, hooks[i].target};
	__builtin___clear_cache((char *)made, (char *)made + length);
	stubs = made;
	return protect(made, length, PROT_READ | PROT_EXEC);
}

/* The restorer has no symbol. Setting an action to what it is makes the kernel know it. */
static void
learn_restorer(void)
{
	int (*set_action)(int, const struct sigaction *, struct sigaction *) =
		(void *)hooks[HOOK_SIGACTION].entry;
	struct sigaction action = {0};

	set_action(SIGBUS, NULL, &action);
	set_action(SIGBUS, &action, &action);
	set_action(SIGBUS, NULL, &action);
	libc.restorer = action.sa_flags & ACTION_HAS_RESTORER ? action.sa_restorer : NULL;
}

static int
hook_syscall(rdma_syscall_t filter)
{
	struct hook *hook = &hooks[HOOK_SYSCALL];
	const uint8_t *site;
	Dl_info self;
	int ret;

	for (size_t i = 0; i < RTE_DIM(hooks); i++)
		if ((hooks[i].entry = rdma_program_symbol(LIBC_SO, hooks[i].name)) == NULL)
			return -ENOENT;
	libc.syscall = (void *)hook->entry;
	libc.errno_location = rdma_program_symbol(LIBC_SO, "__errno_location");
	libc.current_break = rdma_program_symbol(NULL, "__curbrk");
	if (libc.errno_location == NULL || libc.current_break == NULL)
		return -ENOENT;
	learn_restorer();
	hook->target = filter;
	ret = make_stubs();
	if (ret < 0)
		return ret;
	/* The jumps stay for ever, so what they lead to must too. */
	if (dladdr(hooks, &self) != 0)
		dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
	site = site_of(hook);
	if (jump_distance(code_at(site)) != 0 &&
	    code_at(site + jump_distance(code_at(site))) == STUB_CODE)
		earlier_filter = (void *)(uintptr_t)(site + jump_distance(code_at(site)));
	else if (is_hooked(hook))
		return -EBUSY;
	return write_jump(hook);
}

int
rdma_hook_install(rdma_syscall_t filter)
{
	static int ret = 1;

	if (ret > 0)
		ret = hook_syscall(filter);
	for (size_t i = HOOK_SYSCALL + 1; i < RTE_DIM(hooks) && ret == 0; i++) {
		if (is_hooked(&hooks[i]))
			continue;
		ret = write_jump(&hooks[i]);
		if (i == HOOK_BRK)
			known_brk_code = code_at(site_of(&hooks[i]));
	}
	return ret;
}

bool
rdma_hook_lost_brk(void)
{
	uint64_t before = known_brk_code;

	known_brk_code = code_at(site_of(&hooks[HOOK_BRK]));
	return known_brk_code != before;
}
