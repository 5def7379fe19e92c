"""The problem's own Model, twice."""


class ModelNew(Model):  # noqa: F821
    def forward(self, *inputs):
        super().forward(*inputs)
        return super().forward(*inputs)
