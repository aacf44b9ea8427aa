#include <cstdio>
#include <omp.h>
#include <vector>

double integrate(double *samples, int count);

int main() {
  bool on_device = false;
#pragma omp target map(from : on_device)
  on_device = !omp_is_initial_device();

  std::vector<double> samples(1 << 16);
  double pi = integrate(samples.data(), samples.size());
  printf("pi is %.6f, computed on the %s\n", pi, on_device ? "device" : "host");
  return !on_device;
}
