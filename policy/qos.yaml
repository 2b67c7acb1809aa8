# An open fabric on which storage traffic cannot crowd out jobs, nor they it.
version: 1

partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [all]}

qos:
  classes:
    compute: {sl: 0, share: 70}   # MPI and NCCL use SL 0 without asking
    storage: {sl: 1, share: 30}
  default: compute
  rules:
    # rdma_cm asks for a path with the service ID 0x0106PPPP, where PPPP is the port in hex.
    - {match: {service_id: 0x010603db}, class: storage}   # Lustre, 987
    - {match: {service_id: 0x01060cbc}, class: storage}   # iSER, 3260
    - {match: {service_id: 0x01061144}, class: storage}   # NVMe over Fabrics, 4420
    - {match: {service_id: 0x01064e51}, class: storage}   # NFS, 20049
