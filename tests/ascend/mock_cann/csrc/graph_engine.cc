// The parts of CANN's graph engine that the plugin touches even when it runs kernel by kernel.
#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace ge {

// The plugin's static initializers register error descriptions in this object.
struct StatusFactory {
  static StatusFactory* Instance();
  std::map<uint32_t, std::string> descriptions;
};

StatusFactory* StatusFactory::Instance() {
  static auto* instance = new StatusFactory;
  return instance;
}

// On their way to an aclop launch, attributes are stored in one of these and read back. The plugin copies and
// destroys it with inlined code, so the layout must be CANN's: a virtual table and one shared pointer.
struct Operator {
  using Attributes = std::map<std::string, int64_t>;

  virtual ~Operator() = default;
  Operator& SetAttr(const char* name, int64_t value);
  uint32_t GetAttr(const char* name, int64_t& value) const;
  std::string GetName() const;
  std::string GetOpType() const;

  std::shared_ptr<Attributes> attributes = std::make_shared<Attributes>();
};

Operator& Operator::SetAttr(const char* name, int64_t value) {
  (*attributes)[name] = value;
  return *this;
}

uint32_t Operator::GetAttr(const char* name, int64_t& value) const {
  value = (*attributes)[name];
  return 0;
}

std::string Operator::GetName() const { return "mock"; }
std::string Operator::GetOpType() const { return "mock"; }

// Every operator exists here. One that is not mocked is refused by name when it is launched.
struct OperatorFactory {
  static bool IsExistOp(const char* type);
  static bool IsExistOp(const std::string& type);
  static Operator CreateOperator(const char* name, const char* type);
  static Operator CreateOperator(const std::string& name, const std::string& type);
};

bool OperatorFactory::IsExistOp(const char*) { return true; }
bool OperatorFactory::IsExistOp(const std::string&) { return true; }
Operator OperatorFactory::CreateOperator(const char*, const char*) { return {}; }
Operator OperatorFactory::CreateOperator(const std::string&, const std::string&) { return {}; }

}  // namespace ge
