import type { Command } from './command.ts';

export const BOX_COMMANDS: Record<string, Command> = {};
