// Where the reads of node-postgres go, and what it makes of a lost server.

const assert = require("node:assert/strict");
const { Client } = require("pg");

const LOSE = "select pg_terminate_backend(pg_backend_pid())";

async function isOnStandby(client, name) {
  const text = "select current_setting('port') = $1 as yes";
  return (await client.query({ name, text, values: [process.env.STANDBY] })).rows[0].yes;
}

async function main() {
  const client = new Client();
  await client.connect();
  for (const begin of ["begin read only", "begin"]) {
    await client.query(begin);
    assert.equal(await isOnStandby(client, "named"), begin !== "begin");
    await assert.rejects(client.query(LOSE), { code: "40001" });
    await client.query("rollback");
    assert.ok(await isOnStandby(client));
  }
  await assert.rejects(client.query(LOSE), { code: "08007" });
  assert.ok(await isOnStandby(client, "named"));
  await client.end();
  console.log("done");
}

main();
