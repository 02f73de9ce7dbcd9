// Just enough of protobuf and Snappy for Prometheus remote write 1.0.

export const REMOTE_WRITE_HEADERS = {
  'content-type': 'application/x-protobuf',
  'content-encoding': 'snappy',
  'x-prometheus-remote-write-version': '0.1.0',
};

const WIRE_TYPE = { varint: 0, double: 1, bytes: 2 };
const LITERAL_WITH_FOUR_LENGTH_BYTES = 0xfc;

function varint(value: number): Buffer {
  const bytes = [];
  let rest = value;
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes.push(128 + (rest % 128));
  return Buffer.from([...bytes, rest]);
}

function field(number: number, wireType: number, ...parts: Buffer[]): Buffer {
  return Buffer.concat([varint(number * 8 + wireType), ...parts]);
}

function nested(number: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  return field(number, WIRE_TYPE.bytes, varint(content.length), content);
}

/** A Snappy block that compresses nothing. */
function snappy(content: Buffer): Buffer {
  const header = Buffer.alloc(5, LITERAL_WITH_FOUR_LENGTH_BYTES);
  header.writeUInt32LE(content.length - 1, 1);
  return Buffer.concat([varint(content.length), header, content]);
}

/** A request with the value 1 for each set of labels. Their names must be in order. */
export function writeRequest(series: Record<string, string>[], atMs: number): Buffer {
  const one = Buffer.alloc(8);
  one.writeDoubleLE(1);
  const sample = nested(
    2,
    field(1, WIRE_TYPE.double, one),
    field(2, WIRE_TYPE.varint, varint(atMs)),
  );
  const label = ([name, value]: [string, string]) =>
    nested(1, nested(1, Buffer.from(name)), nested(2, Buffer.from(value)));
  const entries = series.map((labels) => nested(1, ...Object.entries(labels).map(label), sample));
  return snappy(Buffer.concat(entries));
}
