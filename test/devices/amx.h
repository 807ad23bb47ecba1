// AMX's instructions as plain loops, after the pseudocode in Intel's instruction set reference.

static __thread union {
  int i[16][16];
  float f[16][16];
} tmm[8];
static __thread unsigned char configured[64];

static void move_tile(int t, char *at, long long stride, int loads) {
  if (configured[0] != 1 || configured[16 + 2 * t] != 64 || configured[48 + t] != 16) __builtin_trap();
  for (int row = 0; row < 16; row++) {
    char *own = (char *)tmm[t].i[row], *theirs = at + row * stride;
    __builtin_memcpy(loads ? own : theirs, loads ? theirs : own, 64);
  }
}

static float widened(unsigned short bits) {
  return (union { unsigned bits; float value; }){(unsigned)bits << 16}.value;
}

#ifndef FAULT
#define FAULT 0
#endif

#define TILE_DOT(c, a, b, field, left, right, count, widen)              \
  for (int m = 0; m < 16; m++)                                           \
    for (int k = 0; k < 16; k++)                                         \
      for (int n = 0; n < 16; n++)                                       \
        for (int at = 0; at < count; at++)                               \
  tmm[c].field[m][n] += widen(((left *)tmm[a].i[m])[count * k + at]) *   \
                        widen(((right *)tmm[b].i[k])[count * n + at]) + FAULT

#define TILE_CONFIGURE(at) __builtin_memcpy(configured, at, 64)
#define TILE_RELEASE() (configured[0] = 0)
#define TILE_ZERO(t) __builtin_memset(&tmm[t], 0, sizeof tmm[t])
#define TILE_LOAD(t, at, stride) move_tile(t, (char *)(at), stride, 1)
#define TILE_STORE(t, at, stride) move_tile(t, (char *)(at), stride, 0)
#define TILE_DOT_BF16PS(c, a, b) TILE_DOT(c, a, b, f, unsigned short, unsigned short, 2, widened)
#define TILE_DOT_BUSD(c, a, b) TILE_DOT(c, a, b, i, unsigned char, signed char, 4, (int))
#define TILE_DOT_BSUD(c, a, b) TILE_DOT(c, a, b, i, signed char, unsigned char, 4, (int))
