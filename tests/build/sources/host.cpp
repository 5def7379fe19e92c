// Host code whose meaning depends on overloads, conversions and error handling. Both routes must agree on it.
#include <torch/extension.h>

torch::Tensor scale(torch::Tensor x, double factor) {
  auto out = torch::empty_like(x);
  const float* from = x.data_ptr<float>();
  float* to = out.data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) to[i] = from[i] * factor;
  return out;
}

// The first takes `unbiased`, the second a dimension.
std::tuple<torch::Tensor, torch::Tensor> variances(const torch::Tensor& x) { return {x.var(true), x.var({1}, false, false)}; }

std::vector<torch::Tensor> factories(const torch::Tensor& x) {
  auto options = torch::TensorOptions().dtype(torch::kInt64).device(torch::kCPU);
  return {torch::zeros({2, 3}, options), torch::ones(x.sizes(), x.options()), torch::full({2}, 1.5, torch::kFloat64),
          torch::arange(4, torch::dtype(torch::kInt32)), torch::empty({0}, torch::Device("cpu")), torch::tensor({1, 2, 3})};
}

torch::Tensor arithmetic(torch::Tensor x) {
  auto y = (x * 2 + 1).transpose(0, 1).contiguous().view({-1}).to(torch::kFloat64);
  y += x[0][0].item<float>();
  return y * std::get<0>(torch::max(x, 1)).to(y.dtype()).sum() + relu(x).sum({0}).to(torch::kDouble).mean();
}

torch::Tensor indexed(torch::Tensor x) { return x.index({torch::indexing::Slice(), 1}).clone(); }

torch::Tensor add_bias(torch::Tensor x, c10::optional<torch::Tensor> bias) { return bias.has_value() ? x + *bias : x; }

int64_t counted(torch::TensorList tensors) { return tensors.size(); }
torch::Tensor reshaped(torch::Tensor x, at::IntArrayRef shape) { return x.reshape(shape); }

int64_t total(const std::vector<int64_t>& values) { return std::accumulate(values.begin(), values.end(), int64_t(0)); }

double dispatched_sum(torch::Tensor x) {
  double sum = 0;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "dispatched_sum", [&] {
    auto rows = x.accessor<scalar_t, 2>();
    for (int i = 0; i < rows.size(0); ++i) sum += static_cast<double>(rows[i][0]);
  });
  return sum;
}

void checked(torch::Tensor x) {
  TORCH_CHECK(x.dim() == 1, "wanted one dimension, got ", x.sizes(), " of ", x.scalar_type(), " on ", x.device());
}

void fails(int how) {
  if (how == 0) throw std::invalid_argument("bad argument");
  if (how == 1) TORCH_CHECK_INDEX(false, "bad index");
  if (how == 2) AT_ERROR("bad luck ", how);
  if (how == 3) TORCH_WARN("a warning");
}

std::string scalars(int whole, float real, bool flag, const std::string& text) {
  return text + std::to_string(whole) + " " + std::to_string(real) + (flag ? " yes" : " no");
}

// Python.h brings in the C++ overloads of abs. Without them this would truncate.
double magnitude(double value) { return abs(value); }

torch::Tensor smooth_relu(const torch::Tensor& x);
torch::Tensor row_sum(const torch::Tensor& x);
torch::Tensor gram(const torch::Tensor& x);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
#ifdef WITH_KERNELS
  m.def("smooth_relu", smooth_relu).def("row_sum", row_sum).def("gram", gram);
#endif
  m.doc() = "host checks";
  m.def("scale", &scale, "multiplies", py::arg("x"), py::arg("factor") = 2.0);
  m.def("variances", variances);
  m.def("factories", factories);
  m.def("arithmetic", arithmetic);
  m.def("indexed", indexed);
  m.def("add_bias", add_bias);
  m.def("counted", counted);
  m.def("reshaped", reshaped);
  m.def("total", total);
  m.def("dispatched_sum", dispatched_sum);
  m.def("checked", checked);
  m.def("fails", fails);
  m.def("fails_wrapped", torch::wrap_pybind_function(fails));
  m.def("scalars", scalars);
  m.def("magnitude", magnitude);
  m.def("kind", [](double) { return "real"; });
  m.def("kind", [](int64_t) { return "whole"; });
}
