// Expected: kernel call has a group segment of 4096 bytes and enough registers for big(); compiled apart from publish it gets 0 bytes, and the link still succeeds.
#define DEV __attribute__((device))
#define KERNEL extern "C" __attribute__((global))
typedef int (*Fn)(int);
DEV static int big(int x) {
  __attribute__((shared)) int s[1024];
  volatile int a[256];
  for (int i = 0; i < 256; i++) a[i] = i;
  s[x] = a[x]; sync();
  return s[x ^ 1];
}
KERNEL void publish(Fn *f) { *f = big; }
KERNEL void call(Fn *f, int *o) { *o = (*f)(*o); }
int main() {}
