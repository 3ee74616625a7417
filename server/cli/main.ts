#!/usr/bin/env node
import { Command } from 'commander';
import { addServe } from './commands/serve.js';

const program = new Command('switchgear');
addServe(program);
await program.parseAsync();
