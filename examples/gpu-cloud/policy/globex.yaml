# By name. Names are pinned to GUIDs, so a host that takes one of these later waits for `policysm accept-names`.
port_groups:
  tenant_globex: [{hosts: "gpu[05-07]"}]

partitions:
  globex: {pkey: 0x0102, ipoib: true, tenant: true, full: [tenant_globex]}
