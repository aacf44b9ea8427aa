// Integrates 4 / (1 + x^2) from 0 to 1.
double integrate(double *samples, int count) {
  double sum = 0;
#pragma omp target data map(alloc : samples[ : count])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < count; i++) {
      double x = (i + 0.5) / count;
      samples[i] = 4 / (1 + x * x);
    }
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < count; i++)
      sum += samples[i];
  }
  return sum / count;
}
