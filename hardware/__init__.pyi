from .budget import Budget as Budget
from .building import build as build
from .firmware import Firmware as Firmware
from .fixed.design import Design as Design
from .fixed.formats import quantise as quantise
from .host.driver import Device as Device
