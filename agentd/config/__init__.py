"""The configuration."""

from agentd.config.loading import DEFAULT_FILE as DEFAULT_FILE
from agentd.config.loading import load_config as load_config
from agentd.config.loading import read_at_most as read_at_most
from agentd.config.loading import salvage_config as salvage_config
from agentd.config.settings import DEFAULT_STATE_DIR as DEFAULT_STATE_DIR
from agentd.config.settings import Config as Config
from agentd.config.settings import Kubernetes as Kubernetes
from agentd.config.settings import Latency as Latency
from agentd.config.settings import Mesos as Mesos
from agentd.config.settings import Network as Network
from agentd.config.settings import RemoteAllocator as RemoteAllocator
from agentd.config.settings import Workload as Workload
from agentd.config.settings import host_and_port as host_and_port
from agentd.config.settings import notice_named as notice_named
