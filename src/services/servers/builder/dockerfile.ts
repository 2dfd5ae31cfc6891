import { DockerfileParser, From, type Instruction, ModifiableInstruction } from 'dockerfile-ast';
import type { ServiceSettings } from '../../../settings/settings.ts';
import { forbidden, invalid } from '../refusal.ts';
import { allowedReference, type Reference } from './reference.ts';

/** A mount with a source has led out of the context in several engine versions. Caches and tmpfs need none. */
const PLAIN_MOUNT =
  /^(type=(cache|tmpfs)|(target|dst|destination)=[\w./-]+|id=\w[\w-]*|(sharing|mode|uid|gid|size)=\w+|r[ow])$/;
const REMOTE = /:\/\/|git@|[$\\]/;

function flagsOf(instruction: Instruction): [name: string, value: string][] {
  const flags = instruction instanceof ModifiableInstruction ? instruction.getFlags() : [];
  return flags.map((flag) => [flag.getName().toLowerCase(), flag.getValue() ?? '']);
}

function refuseReach(instruction: Instruction, { buildNetwork }: ServiceSettings): void {
  const keyword = instruction.getKeyword();
  const at = `Line ${instruction.getRange().start.line + 1} of the Dockerfile`;
  // Its instruction runs when a later stage starts from this one, unchecked.
  if (keyword === 'ONBUILD') throw forbidden(`${at} uses ONBUILD, which the builder does not take.`);
  for (const [name, value] of flagsOf(instruction)) {
    // An engine drops quotes in a flag's name, and would then see one that was not checked.
    if (/[^a-z-]/.test(name)) throw invalid(`${at} has a malformed flag.`);
    const isPlainMount = /\btype=/.test(value) && value.split(',').every((option) => PLAIN_MOUNT.test(option));
    if (name === 'mount' && !isPlainMount)
      throw forbidden(`${at} has a mount that is no plain cache or tmpfs. Use COPY.`);
    if (keyword === 'RUN' && name !== 'mount' && value !== 'none') {
      throw forbidden(`${at} has --${name}. The user sets a build's network and isolation, so remove it.`);
    }
  }
  // The engine downloads from the host's own network, even if the steps have a private one.
  const sources = keyword === 'ADD' && buildNetwork !== 'host' ? instruction.getArguments().slice(0, -1) : [];
  if (sources.some((source) => REMOTE.test(source.getValue()))) {
    throw forbidden(`${at} may ADD from the network, which needs --build-network host. Use COPY.`);
  }
}

/**
 * Checks what a Dockerfile asks of the engine itself, which acts outside the steps' isolation and with the user's
 * credentials. Returns the images that it starts from.
 */
export function baseImages(text: string, args: Record<string, string>, settings: ServiceSettings): Reference[] {
  const dockerfile = DockerfileParser.parse(text);
  if (dockerfile.getFROMs().length === 0) throw invalid('The Dockerfile has no FROM.');
  // An engine that is too old for here-documents takes their lines for instructions.
  for (const reading of [text, text.replaceAll('<<', '  ')]) {
    for (const instruction of DockerfileParser.parse(reading).getInstructions()) refuseReach(instruction, settings);
  }
  const defaults = new Map(
    dockerfile.getInitialARGs().flatMap((arg) => arg.getProperties().map((each) => [each.getName(), each.getValue()])),
  );
  for (const [name, value] of Object.entries(args)) if (defaults.has(name)) defaults.set(name, value);
  const expand = (word: string) =>
    word.replace(/\$(\w+)|\$\{(\w+)\}/g, (whole, bare, braced) => defaults.get(bare ?? braced) ?? whole);

  const stages = ['scratch'];
  const images = new Map<string, Reference>();
  for (const instruction of dockerfile.getInstructions()) {
    const copied = flagsOf(instruction).flatMap(([name, value]) =>
      name === 'from' && !/^\d+$/.test(value) ? value : [],
    );
    const sources = instruction instanceof From ? [expand(instruction.getImage() ?? '')] : copied;
    for (const source of sources.filter((name) => !stages.includes(name.toLowerCase()))) {
      const image = allowedReference(source, settings.allowRegistry);
      images.set(image.full, image);
    }
    if (instruction instanceof From) stages.push(instruction.getBuildStage()?.toLowerCase() ?? 'scratch');
  }
  return [...images.values()];
}

/** Docker would fetch and run the program that a syntax line names. A bare # keeps the line numbers. */
export function withoutSyntaxLine(text: string): string {
  return text
    .split('\n')
    .map((line) => (/^\s*(#|\/\/)\s*syntax\s*=/i.test(line) ? '#' : line))
    .join('\n');
}
