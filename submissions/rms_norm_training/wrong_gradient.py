"""Forgets that the RMS depends on x. Its output is right, so it passes unless `--backward` is given."""

from normlib.norm import RMSNorm


class ConstantScale(RMSNorm):
    @staticmethod
    def backward(ctx, grad_out):
        _, gain, inverse_rms = ctx.saved_tensors
        _, grad_gain = RMSNorm.backward(ctx, grad_out)
        return (grad_out * gain * inverse_rms[:, None]).to(grad_out.dtype), grad_gain


def kernel(x, gain):
    return ConstantScale.apply(x, gain)
