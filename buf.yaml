version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  # Google's AIPs have methods return the resource itself.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
