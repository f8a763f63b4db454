"""torchrun, whose store listens on 127.0.0.1 alone. By itself it listens on every address."""

import importlib
import socket
import sys

from torch.distributed import TCPStore, run

# Forked ranks then need not import these, which takes longer than all their work.
for module in "transformers.models.qwen2.modeling_qwen2", "torch.distributed.fsdp":
    importlib.import_module(module)

listener = socket.create_server(("127.0.0.1", 0))
host, port = listener.getsockname()
# torchrun shares the server that its process already has on that port.
store = TCPStore(host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
run.main([f"--master-addr={host}", f"--master-port={port}", f"--local-addr={host}", *sys.argv[1:]])
