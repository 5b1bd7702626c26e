// Loads each schema in Ajv with its defaults, and each of its patterns in RE2.
const fs = require("node:fs");
const Ajv = require("ajv/dist/2020");
const { RE2JS } = require("re2js");

const folder = process.argv[2];
const names = fs.readdirSync(folder);
for (const name of names) {
  const check = (key, value) => {
    if (key === "pattern") RE2JS.compile(value);
    return value;
  };
  try {
    new Ajv().compile(JSON.parse(fs.readFileSync(`${folder}/${name}`, "utf8"), check));
  } catch (error) {
    console.error(`${name}: ${error.message}`);
    process.exitCode = 1;
  }
}
console.log(`Tried ${names.length} schemas in Ajv and RE2.`);
