import { generate } from './lib/project.js';

generate();
