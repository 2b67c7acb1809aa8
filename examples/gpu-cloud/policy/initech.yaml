# gpu08, by the GUIDs of its ports, as a provisioning system would write it.
port_groups:
  tenant_initech: [0x0002c903000300b1, 0x0002c90300030131]

partitions:
  initech: {pkey: 0x0103, ipoib: true, tenant: true, full: [tenant_initech]}
