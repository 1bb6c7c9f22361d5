from torch.autograd.profiler import record_function

__all__ = ["record_function"]
