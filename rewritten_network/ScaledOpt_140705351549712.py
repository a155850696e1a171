import sys

from mindspore import nn

#
#
sys.path.insert(0, "/work/main/tests")
from tests.test_framework import Scaled, scaled


class ScaledOpt(Scaled, nn.Cell):
    def __init__(self, obj):
        nn.Cell.__init__(self)
        for key, value in obj.__dict__.items():
            setattr(self, key, value)

    def construct(self, x):
        y = scaled(x, 1)
        return y


#
