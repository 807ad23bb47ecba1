/** Loading this module adds the transforms to the op table. */

import "../autodiff/vjp.ts";
import "../ops/index.ts";
import "./checkpoint.ts";
import "./jacobian.ts";
import "./scan.ts";
import "./vmap.ts";
