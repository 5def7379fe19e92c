// Five ways to double a 4096 x 4096 matrix. Each is named after what holds it back.
constexpr int N = 4096;

__global__ void uncoalesced(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int at = i % N * N + i / N;
  y[at] = 2 * x[at];
}

__global__ void bank_conflicts(const float* x, float* y) {
  __shared__ volatile float tile[32][32];
  int i = blockIdx.x * 256 + threadIdx.x;
  tile[threadIdx.x % 32][threadIdx.x / 32] = x[i];
  __syncthreads();
  y[i] = 2 * tile[threadIdx.x % 32][threadIdx.x / 32];
}

__global__ void __launch_bounds__(1024, 2) spills(const float* x, float* y) {
  int first = blockIdx.x * 1024 * 128 + threadIdx.x;
  float held[128];
#pragma unroll
  for (int k = 0; k < 128; k++) held[k] = x[first + k * 1024];
#pragma unroll
  for (int k = 0; k < 128; k++) y[first + k * 1024] = 2 * held[k];
}

__global__ void occupancy(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 2 * x[i];
}

__global__ void memory(const float4* x, float4* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 v = x[i];
  y[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
}

extern "C" void launch_all(const float* x, float* y) {
  uncoalesced<<<N * N / 256, 256>>>(x, y);
  bank_conflicts<<<N * N / 256, 256>>>(x, y);
  spills<<<N * N / 1024 / 128, 1024>>>(x, y);
  occupancy<<<N * N / 64, 64, 48 << 10>>>(x, y);
  memory<<<N * N / 4 / 256, 256>>>(reinterpret_cast<const float4*>(x), reinterpret_cast<float4*>(y));
}
