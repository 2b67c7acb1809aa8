# gpu01 to gpu04, by their cables on both rails. A replaced adapter needs no edit.
port_groups:
  tenant_acme: [{switch: 'rail[01]', ports: 1-4}]

partitions:
  acme: {pkey: 0x0101, ipoib: true, tenant: true, full: [tenant_acme]}
