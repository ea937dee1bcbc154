// Runs a WebAssembly program's `main` and exits with its status. A panic traps, which throws.
import { readFileSync } from "node:fs";

const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]));
process.exitCode = instance.exports.main(0, 0);
console.log(`${process.argv[2]} exited with ${process.exitCode}`);
