import assert from "node:assert/strict";
import { test } from "node:test";
import { crc32c, maskedCrc } from "../../src/storage/tensorflow/checksum.ts";
import { defineMessages, shapeFrom, shapeMessage } from "../../src/storage/tensorflow/messages.ts";
import { compress, uncompress } from "../../src/storage/tensorflow/snappy.ts";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");

test("CRC-32C gives the standard's check value, and masks it as TensorFlow does", () => {
  assert.equal(crc32c("123456789"), 0xe3069283);
  assert.equal(maskedCrc(Buffer.from("1234"), Buffer.from("56789")), 0xc78ab0e5);
});

test("Snappy refuses blocks that are short, long or absurd", () => {
  assert.equal(uncompress(hex("07 08 78 61 62 01 02")).toString(), "xababab");
  assert.deepEqual(uncompress(compress(Buffer.alloc(1 << 20))), Buffer.alloc(1 << 20));
  for (const block of ["", "05 00 61", "01 04 61 61", "ff ff ff ff 0f 00", "04 fc fa ff ff ff 00"])
    assert.throws(() => uncompress(hex(block)), { code: "DATA_LOSS" }, block);
});

test("shapes keep unknown sizes, empty axes and an unknown rank", () => {
  const message = defineMessages("")("TensorShapeProto");
  assert.deepEqual(shapeFrom(message.decode(hex("12 02 08 05 12 00"))), [5, 0]);
  for (const shape of [[], [0, 2 ** 40], [null, 3], null])
    assert.deepEqual(shapeFrom(message.decode(message.encode(shapeMessage(shape)))), shape);
  assert.throws(() => message.decode(hex("12 09 08")), { code: "DATA_LOSS" });
});
