from .benchmark import Benchmark as Benchmark
from .forecasting import train as train
from .results import score as score
from .sensor_study import robustness as robustness
from .traces import Trace as Trace
from .windows import Window as Window
